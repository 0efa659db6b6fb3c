#include "proxy/http2/claim_watch.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

namespace outrider::http2 {
namespace {

std::string WatchedFrame(FrameType type, uint8_t flags, const std::string& payload) {
  const std::string header = {0,
                              0,
                              static_cast<char>(payload.size()),
                              static_cast<char>(type),
                              static_cast<char>(flags),
                              0,
                              0,
                              0,
                              1};
  return header + payload;
}

// A literal that is not indexed (RFC 7541 §6.2.2).
std::string WatchedField(const std::string& name) {
  return std::string{0, static_cast<char>(name.size())} + name + "\1v";
}

bool PassesByteByByte(const std::string& frames) {
  ClaimWatch watch(/*max_block_size=*/100);
  return std::ranges::all_of(std::string(kClientPreface) + frames,
                             [&](char byte) { return watch.Feed({&byte, 1}); });
}

TEST(ClaimWatch, PassesOtherFieldsAndAnyData) {
  EXPECT_TRUE(PassesByteByByte(WatchedFrame(FrameType::kHeaders, kEndHeaders, WatchedField("a")) +
                               WatchedFrame(FrameType::kData, 0, WatchedField("x-forwarded-for"))));
}

TEST(ClaimWatch, FindsAClaimBehindPaddingAndAcrossFrames) {
  const std::string claim = WatchedField("x-forwarded-client-cert");
  EXPECT_FALSE(PassesByteByByte(
      WatchedFrame(FrameType::kHeaders, kPadded, "\2" + claim.substr(0, 9) + "pp") +
      WatchedFrame(FrameType::kContinuation, kEndHeaders, claim.substr(9))));
}

TEST(ClaimWatch, RefusesABlockThatItCannotRead) {
  EXPECT_FALSE(PassesByteByByte(WatchedFrame(FrameType::kHeaders, kEndHeaders, "\xff\x7f")));
  EXPECT_FALSE(PassesByteByByte(WatchedFrame(FrameType::kHeaders, 0, std::string(101, '\x82'))));
}

}  // namespace
}  // namespace outrider::http2
