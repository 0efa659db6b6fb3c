#include "proxy/mesh/sniffer.h"

#include <algorithm>
#include <utility>

#include "proxy/http/field.h"

namespace outrider::mesh {
namespace {

constexpr auto kMethods = std::to_array<std::string_view>(
    {"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "PRI"});

}  // namespace

// RFC 9112 §3 lets a server part words at the first five. Python's do so at all of these.
bool PartsWords(char byte) {
  constexpr std::string_view kBlanks = " \t\v\f\r\n\x1c\x1d\x1e\x1f\x85\xa0";
  return kBlanks.find(byte) != std::string_view::npos;
}

void Sniffer::Feed(std::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && !decided(); ++i) Take(bytes[i]);
}

void Sniffer::Take(char byte) {
  const char previous = std::exchange(previous_, byte);
  if (!PartsWords(byte)) {
    if (PartsWords(previous)) {
      ++words_;
      word_size_ = 0;
    }
    return TakeInWord(byte);
  }
  if (words_ == 0) return;
  if (words_ == 3 || (byte == '\n' && previous == '\r')) {
    verdict_ = Verdict::kOther;
  } else if (byte == '\n' || (words_ == 1 && !known_method_)) {
    // To some servers a line feed alone does not end the line.
    verdict_ = Verdict::kUnlikelyHttp;
  }
}

void Sniffer::TakeInWord(char byte) {
  if (word_size_ < word_.size()) word_[word_size_++] = byte;
  const std::string_view start = word();
  if (words_ == 1) {
    capitals_ = capitals_ && ((byte >= 'A' && byte <= 'Z') || byte == '-');
    known_method_ = std::ranges::count(kMethods, start) > 0;
    preface_ = start == "PRI";
    const bool may_be_known =
        std::ranges::any_of(kMethods, [&](auto method) { return method.starts_with(start); });
    verdict_ = may_be_known ? Verdict::kLikelyHttp : Verdict::kUnlikelyHttp;
    if (!IsTokenCharacter(byte)) verdict_ = Verdict::kOther;
  } else if (words_ == 2) {
    if (start != "/" && !EqualsIgnoringCase(start, "http://") &&
        !EqualsIgnoringCase(start, "https://")) {
      return;
    }
    if (capitals_) verdict_ = known_method_ ? Verdict::kHttp1 : Verdict::kLikelyHttp;
  } else if (!EqualsIgnoringCase(start, std::string_view("HTTP/").substr(0, start.size()))) {
    verdict_ = Verdict::kOther;
  } else if (byte == '/') {
    verdict_ = preface_ ? Verdict::kHttp2 : Verdict::kHttp1;
  }
}

bool IsHttpServersGreeting(const Chain& bytes) {
  std::array<char, 9> buffer;
  const std::string_view start(buffer.data(), bytes.CopyTo(buffer));
  // A short frame of type SETTINGS, with no flags, on stream zero (RFC 9113 §6.5).
  constexpr std::string_view kSettings("\4\0\0\0\0\0", 6);
  return start.starts_with("HTTP/") ||
         (start.size() == buffer.size() && start[0] == 0 && start.ends_with(kSettings));
}

}  // namespace outrider::mesh
