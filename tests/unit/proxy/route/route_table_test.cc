#include "proxy/route/route_table.h"

#include <gtest/gtest.h>

namespace outrider {
namespace {

std::string Match(std::vector<Route> routes, std::string_view authority, std::string_view target) {
  const RouteTable table("web", nullptr, std::move(routes));
  const Route* route = table.Match(authority, target);
  return route != nullptr ? route->name : "none";
}

TEST(RouteTable, APrefixMatchesWholeSegmentsWithOrWithoutItsLastSlash) {
  for (const char* prefix : {"/api", "/api/"}) {
    const std::vector<Route> routes = {{.name = "api", .path_prefix = prefix}};
    for (const char* target : {"/api", "/api/", "/api/v1", "/api?a=/b"}) {
      EXPECT_EQ(Match(routes, "h", target), "api") << prefix << " " << target;
    }
    for (const char* target : {"/", "/ap", "/apiary", "/API", "/api%2Fv1", "/?/api", "*"}) {
      EXPECT_EQ(Match(routes, "h", target), "none") << prefix << " " << target;
    }
  }
}

TEST(RouteTable, TheRootPrefixMatchesEveryTarget) {
  for (const char* target : {"/", "/a/b", "*"}) {
    EXPECT_EQ(Match({{.name = "all", .path_prefix = "/"}}, "", target), "all") << target;
  }
}

TEST(RouteTable, AHostMatchesInAnyCaseWithAnyPortOrAFinalDot) {
  const std::vector<Route> routes = {{.name = "shop", .hosts = {"Shop.example", "[::1]"}}};
  for (const char* host :
       {"shop.EXAMPLE", "shop.example:8443", "shop.example.:80", "[::1]", "[::1]:80"}) {
    EXPECT_EQ(Match(routes, host, "/"), "shop") << host;
  }
  for (const char* host : {"", "example", "a.shop.example", "shop.example.org", "[::2]"}) {
    EXPECT_EQ(Match(routes, host, "/"), "none") << host;
  }
}

TEST(RouteTable, ANamedHostWinsThenTheLongestPrefixThenTheFirst) {
  const std::vector<Route> routes = {{.name = "all"},
                                     {.name = "short", .path_prefix = "/a"},
                                     {.name = "shadowed", .path_prefix = "/a/"},
                                     {.name = "long", .path_prefix = "/a/b"},
                                     {.name = "host", .hosts = {"named"}, .path_prefix = "/a"}};
  EXPECT_EQ(Match(routes, "named", "/a/b"), "host");
  EXPECT_EQ(Match(routes, "other", "/a/b"), "long");
  EXPECT_EQ(Match(routes, "other", "/a/c"), "short");
  EXPECT_EQ(Match(routes, "named", "/b"), "all");
}

}  // namespace
}  // namespace outrider
