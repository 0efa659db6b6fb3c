#include "tests/fuzz/http2_wire.h"

#include <cstdint>
#include <set>

#include "proxy/http2/frame.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

// RFC 9113 §4.1, §5.1 and §3.4.
void CheckFrames(std::string_view bytes) {
  constexpr size_t kHeaderSize = 9;
  enum Type : uint8_t { kData, kHeaders, kReset = 3, kSettings };
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (const uint8_t byte : bytes.substr(at, size)) value = value << 8 | byte;
    return value;
  };
  Require(number(3, 1) == kSettings, "our first frame is SETTINGS");
  std::set<uint32_t> ended;
  for (; !bytes.empty(); bytes.remove_prefix(kHeaderSize + number(0, 3))) {
    Require(bytes.size() >= kHeaderSize + number(0, 3), "frames are whole");
    const uint32_t type = number(3, 1);
    const uint32_t stream = number(5, 4);
    if (type == kReset) ended.insert(stream);
    if (type != kData && type != kHeaders) continue;
    Require(stream % 2 == 1 && !ended.contains(stream), "a message is on an open stream");
    if (number(4, 1) % 2 == 1) ended.insert(stream);
  }
}

}  // namespace

Http2Wire::Http2Wire(Side side) : side_(side) {
  if (side == Side::kUpstream) Settle();  // It is still connecting.
  Require(transport_.open(), "the transport opens");
}

void Http2Wire::Say(std::string_view bytes) {
  Send(peer_, bytes);
  Settle();
  heard_ += Receive(peer_);
}

void Http2Wire::HangUp() {
  Say("");
  std::string_view frames = heard_;
  if (side_ == Side::kUpstream) {
    Require(frames.starts_with(http2::kClientPreface), "a client begins with the preface");
    frames.remove_prefix(http2::kClientPreface.size());
  }
  CheckFrames(frames);
  peer_.Close();
  Settle();
}

void Http2Wire::Settle() {
  for (int turn = 0; turn < 3; ++turn) {
    loop_->Post([this] { loop_->Stop(); });
    loop_->Run();
  }
}

}  // namespace outrider::fuzz
