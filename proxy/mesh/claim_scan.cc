#include "proxy/mesh/claim_scan.h"

#include "absl/strings/ascii.h"
#include "proxy/mesh/sniffer.h"

namespace outrider::mesh {
namespace {

constexpr std::string_view kGet = "GET";
constexpr std::string_view kClaim = "\nx-forwarded-client-cert";

}  // namespace

bool ClaimScan::FromClient(std::string_view bytes) {
  for (const char byte : bytes) {
    if (state_ < State::kScanning) TakeInFirstWord(byte);
    if (done()) break;
    if (state_ != State::kScanning) continue;
    // CGI and its heirs take an underscore for a hyphen.
    const char plain = byte == '_' ? '-' : byte == '\r' ? '\n' : absl::ascii_tolower(byte);
    matched_ = plain == kClaim[matched_] ? matched_ + 1 : plain == '\n' ? 1 : 0;
    if (matched_ == kClaim.size()) return false;
  }
  return true;
}

void ClaimScan::TakeInFirstWord(char byte) {
  if (absl::ascii_isupper(byte) || byte == '-' || byte == '_') {
    state_ = State::kInWord;
    is_get_ = is_get_ && matched_ < kGet.size() && byte == kGet[matched_++];
  } else if (!PartsWords(byte)) {
    state_ = State::kDone;
  } else if (state_ == State::kInWord) {
    state_ = State::kScanning;
    is_get_ = is_get_ && matched_ == kGet.size();
    matched_ = 0;
  }
}

// An answer of HTTP/0.9, which has only GET, may begin with anything.
void ClaimScan::FromServer(std::string_view start) {
  heard_server_ = true;
  if (state_ == State::kScanning && !is_get_ && !start.starts_with('H')) state_ = State::kDone;
}

}  // namespace outrider::mesh
