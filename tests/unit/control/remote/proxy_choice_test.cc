#include "control/remote/proxy_choice.h"

#include <gtest/gtest.h>

namespace outrider::remote {
namespace {

bool IsProxied(const std::string& host, const std::string& no_proxy) {
  const ProxyEnvironment environment = {.https_proxy = "proxy:3128", .no_proxy = no_proxy};
  return environment.ProxyFor({.host = host, .port = 6443})->has_value();
}

TEST(ProxyChoice, LoopbackIsNeverProxied) {
  for (const char* host : {"localhost", "127.0.0.2", "::1"}) EXPECT_FALSE(IsProxied(host, ""));
  EXPECT_TRUE(IsProxied("10.0.0.1", ""));
}

TEST(ProxyChoice, ADomainCoversThoseBelowItAndItselfUnlessItHasADot) {
  EXPECT_FALSE(IsProxied("api.example.org", "other, EXAMPLE.org"));
  EXPECT_FALSE(IsProxied("example.org", "example.org"));
  EXPECT_FALSE(IsProxied("api.example.org", "*.example.org"));
  EXPECT_FALSE(IsProxied("api.example.org", "*"));
  EXPECT_TRUE(IsProxied("example.org", ".example.org"));
  EXPECT_TRUE(IsProxied("anexample.org", "example.org"));
}

TEST(ProxyChoice, AddressesNetworksAndPortsMustMatch) {
  EXPECT_FALSE(IsProxied("10.1.2.3", "10.0.0.0/8"));
  EXPECT_FALSE(IsProxied("10.1.2.3", "10.1.2.3:6443"));
  EXPECT_FALSE(IsProxied("fd00::1", "[fd00::1]:6443"));
  EXPECT_TRUE(IsProxied("10.1.2.3", "10.1.2.3:443"));
  EXPECT_TRUE(IsProxied("10.1.2.3", "2.3,11.0.0.0/8"));
  EXPECT_TRUE(IsProxied("example.org", "example.org:443"));
}

}  // namespace
}  // namespace outrider::remote
