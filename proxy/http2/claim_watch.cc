#include "proxy/http2/claim_watch.h"

#include <algorithm>

#include "proxy/http/field.h"

namespace outrider::http2 {
namespace {

// The application chooses the size, and none offers more than this.
constexpr uint32_t kMaxWatchedTableSize = 64 << 10;
constexpr size_t kWatchedPrioritySize = 5;

std::string_view TakeUpTo(size_t size, std::string_view& bytes) {
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(taken.size());
  return taken;
}

}  // namespace

ClaimWatch::ClaimWatch(size_t max_block_size) : max_block_size_(max_block_size) {
  decoder_.SetMaxTableSize(kMaxWatchedTableSize);
}

bool ClaimWatch::Feed(std::string_view bytes) {
  const std::string_view start = TakeUpTo(preface_.size(), bytes);
  if (TakeUpTo(start.size(), preface_) != start) return false;
  while (true) {
    skipped_ -= TakeUpTo(skipped_, bytes).size();
    if (frame_.size() < kFrameHeaderSize)
      frame_ += TakeUpTo(kFrameHeaderSize - frame_.size(), bytes);
    if (frame_.size() < kFrameHeaderSize) return true;
    const size_t length = ReadNumber(std::string_view(frame_).substr(0, 3));
    const auto type = static_cast<FrameType>(frame_[3]);
    if (type != FrameType::kHeaders && type != FrameType::kContinuation) {
      skipped_ = length;
    } else {
      if (block_.size() + length > max_block_size_) return false;
      frame_ += TakeUpTo(kFrameHeaderSize + length - frame_.size(), bytes);
      if (frame_.size() < kFrameHeaderSize + length) return true;
      if (!EndFrame()) return false;
    }
    frame_.clear();
  }
}

// RFC 9113 §6.2 and §6.10.
bool ClaimWatch::EndFrame() {
  const auto flags = static_cast<uint8_t>(frame_[4]);
  std::string_view fragment = std::string_view(frame_).substr(kFrameHeaderSize);
  if (static_cast<FrameType>(frame_[3]) == FrameType::kHeaders) {
    if (!block_.empty()) return false;
    const size_t padding = (flags & kPadded) != 0 ? ReadNumber(TakeUpTo(1, fragment)) : 0;
    if ((flags & kHasPriority) != 0) TakeUpTo(kWatchedPrioritySize, fragment);
    if (padding > fragment.size()) return false;
    fragment.remove_suffix(padding);
  }
  block_ += fragment;
  if ((flags & kEndHeaders) == 0) return true;
  bool claims = false;
  const bool decoded = decoder_.Decode(block_, [&](std::string_view name, std::string_view) {
    const FieldId id = IdentifyField(name);
    claims = claims || id == FieldId::kXForwardedClientCert || id == FieldId::kXForwardedFor;
  });
  block_.clear();
  return decoded && !claims;
}

}  // namespace outrider::http2
