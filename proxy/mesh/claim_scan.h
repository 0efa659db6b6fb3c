#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace outrider::mesh {

// Some HTTP servers take fields after a first line that is no request line of HTTP/1: Node's after
// `SOURCE / ICE/1.0`, and Python's after `GET x`. So in a conversation whose client begins with a
// word in capitals, this looks for a line that begins as X-Forwarded-Client-Cert does. It does no
// I/O.
class ClaimScan {
 public:
  // Returns false if the client's next `bytes` complete such a field's name.
  [[nodiscard]] bool FromClient(std::string_view bytes);
  // For the server's first bytes. Unless they may be HTTP's, there is nothing more to look for.
  void FromServer(std::string_view start);

  bool awaits_server() const { return !done() && !heard_server_; }
  bool done() const { return state_ == State::kDone; }

 private:
  enum class State : uint8_t { kBeforeWord, kInWord, kScanning, kDone };

  void TakeInFirstWord(char byte);

  State state_ = State::kBeforeWord;
  bool heard_server_ = false;
  uint8_t matched_ = 0;  // Of the first word with "GET", and then of a line with the name.
  bool is_get_ = true;
};

}  // namespace outrider::mesh
