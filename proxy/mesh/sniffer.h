#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/buffer/chain.h"

namespace outrider::mesh {

// Tells from a client's first bytes whether it speaks HTTP. Whatever a lenient server might take
// for a request line counts, so that no request reaches an application unseen. It does no I/O.
class Sniffer {
 public:
  enum class Verdict : uint8_t {
    kLikelyHttp,    // More bytes will tell, and they are worth a short wait.
    kUnlikelyHttp,  // More bytes will tell, but the client may be waiting for an answer first.
    // These three are final.
    kHttp1,
    kHttp2,
    kOther,
  };

  void Feed(std::string_view bytes);

  Verdict verdict() const { return verdict_; }
  bool decided() const { return verdict_ >= Verdict::kHttp1; }

 private:
  void Take(char byte);
  void TakeInWord(char byte);
  std::string_view word() const { return {word_.data(), word_size_}; }

  std::array<char, 8> word_ = {};  // The start of the latest word.
  uint8_t word_size_ = 0;
  uint8_t words_ = 0;
  char previous_ = ' ';
  bool capitals_ = true;  // In the first word.
  bool known_method_ = false;
  bool preface_ = false;
  Verdict verdict_ = Verdict::kUnlikelyHttp;
};

// Whether some server takes `byte` for a blank in a request line.
bool PartsWords(char byte);

// Whether a server's first bytes are what an HTTP server may send unasked: HTTP/2's SETTINGS, or an
// error for a client that has been silent too long.
bool IsHttpServersGreeting(const Chain& bytes);

}  // namespace outrider::mesh
