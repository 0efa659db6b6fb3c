#include "proxy/mesh/claim_scan.h"

#include <gtest/gtest.h>

#include <string_view>

namespace outrider::mesh {
namespace {

bool PassesClaimAfter(std::string_view first, std::string_view answer) {
  ClaimScan scan;
  EXPECT_TRUE(scan.FromClient(first));
  if (!answer.empty()) scan.FromServer(answer);
  return scan.FromClient("X-Forwarded-") && scan.FromClient("client_cert: a\r\n");
}

TEST(ClaimScan, FindsAClaimWhileTheServerMayBeReadingHttp) {
  EXPECT_FALSE(PassesClaimAfter("\r\nPURGE /a\r\n", ""));
  EXPECT_FALSE(PassesClaimAfter("OPTIONS * RTSP/1.0\r\n\r\n", "HTTP/1.1 200 OK\r\n"));
  EXPECT_FALSE(PassesClaimAfter("GET x\r\n", "<html>"));
}

TEST(ClaimScan, LeavesOtherProtocolsToCarryAnyText) {
  EXPECT_TRUE(PassesClaimAfter("*3\r\n$3\r\nSET\r\n", ""));
  EXPECT_TRUE(PassesClaimAfter("set key 0 0 99\r\n", ""));
  EXPECT_TRUE(PassesClaimAfter("Dec 31 web: fields were\n", ""));
  EXPECT_TRUE(PassesClaimAfter("CONNECT\n\n", "CONNECTED\n"));
  EXPECT_TRUE(PassesClaimAfter("INFO it sent ", ""));
}

}  // namespace
}  // namespace outrider::mesh
