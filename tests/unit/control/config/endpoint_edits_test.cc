#include "control/config/endpoint_edits.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "control/config/plain_config.h"
#include "control/config/settings.h"
#include "control/config/validate.h"
#include "google/protobuf/text_format.h"

namespace outrider::config {
namespace {

// In protobuf's text format, which lets a layer be invalid.
v1::Config Unchecked(const std::string& text) {
  v1::Config config;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &config)) << text;
  return config;
}

std::string UpstreamText(const std::string& name, const std::string& url,
                         const std::string& more = "") {
  return "upstreams {name: '" + name + "' endpoints: '" + url + "' " + more + "}";
}

Layers LayersWithAPolicy() {
  return {.file = Unchecked(R"(
            listeners {name: "web" address: ":80" routes {name: "all" upstream: "a"}}
            upstreams {name: "a" endpoints: "http://127.0.0.1:1"}
            upstreams {name: "b" endpoints: "h2c://127.0.0.1:2"
                       health_check {protocol: HEALTH_PROTOCOL_GRPC}}
            upstreams {name: "dropped" endpoints: "http://127.0.0.1:3"})"),
          .fleet = {Unchecked(R"(
            upstreams {name: "dropped" remove: true}
            upstreams {name: "named" endpoints: "http://orders:80"})")}};
}

std::string ChangesText(const std::vector<v1::Change>& changes) {
  std::string text;
  for (const v1::Change& change : changes) text += change.DebugString();
  return text;
}

// Returns whether the finder takes the step from one control layer to the other. If it does, the
// result must be what validating and resolving the whole config gives.
bool TakesAndAgrees(const std::string& from, const std::string& to) {
  Layers layers = LayersWithAPolicy();
  layers.control = Unchecked(from);
  Confinements confinements;
  Confinements of_policies;
  const absl::StatusOr<v1::Config> before = layers.Resolve(&confinements, &of_policies);
  if (!ValidateLayer(layers.control).ok() || !before.ok()) return false;
  const std::optional<EndpointEdits> edits =
      EndpointEditFinder(layers, of_policies).Find(layers.control, Unchecked(to));
  if (!edits) return false;

  SCOPED_TRACE(from + " -> " + to);
  ProxyConfig pushed = ToProxyConfig(*before, 1, confinements);
  for (const EndpointsConfig& list : edits->lists) {
    const auto upstream = std::ranges::find(pushed.upstreams, list.upstream, &UpstreamConfig::name);
    upstream->endpoints = list.endpoints;
    upstream->confinements = list.confinements;
  }
  layers.control = Unchecked(to);
  EXPECT_EQ(ValidateLayer(layers.control), absl::OkStatus());
  const v1::Config after = layers.Resolve(&confinements).value();
  EXPECT_EQ(ChangesText(edits->changes), ChangesText(ListChanges(*before, after)));
  for (const UpstreamConfig& expected : ToProxyConfig(after, 1, confinements).upstreams) {
    const auto upstream = std::ranges::find(pushed.upstreams, expected.name, &UpstreamConfig::name);
    EXPECT_EQ(upstream->endpoints, expected.endpoints);
    EXPECT_TRUE(upstream->confinements == expected.confinements);
  }
  v1::Config mended = *before;
  layers.MergeUpstreamsInto(mended);
  EXPECT_EQ(mended.DebugString(), after.DebugString());
  return true;
}

TEST(EndpointEditFinder, TakesEndpointsThatAreSetChangedOrWithdrawn) {
  const std::string rest = "options {http {max_headers: 10}} ";
  const std::string capped = "max_connections: 5";
  for (const auto& [from, to] : std::vector<std::pair<std::string, std::string>>{
           {"", "version: 1 " + UpstreamText("b", "h2c://x")},
           {UpstreamText("a", "http://x"), UpstreamText("b", "h2c://x")},
           {UpstreamText("named", "http://orders:80"), ""},
           {rest + UpstreamText("a", "http://x", capped),
            rest + UpstreamText("a", "unix:y", capped)},
           {UpstreamText("own", "http://x"), UpstreamText("own", "http://y")}}) {
    EXPECT_TRUE(TakesAndAgrees(from, to)) << from << " -> " << to;
  }
}

TEST(EndpointEditFinder, NeverDisagreesWithResolvingTheWholeConfig) {
  const std::vector<std::string> layers = {
      "",
      "version: 2 " + UpstreamText("a", "http://x"),
      "upstreams {name: 'a'}",
      "upstreams {name: 'own'}",
      "upstreams {name: 'b' remove: true}",
      "upstreams {name: 'a' max_connections: 5}",
      "options {http {max_headers: 10}} " + UpstreamText("a", "http://x"),
      "grants {sockets: ':1'} " + UpstreamText("a", "http://x"),
      UpstreamText("a", "http://x"),
      UpstreamText("a", "http://x") + UpstreamText("a", "http://x"),
      UpstreamText("a", "http://y", "max_connections: 5"),
      UpstreamText("a", "http://y") + UpstreamText("b", "h2c://y"),
      UpstreamText("a", "http://x:99999"),
      UpstreamText("a", "tcp://x:1"),
      UpstreamText("b", "http://x"),
      UpstreamText("b", "h2c://x", "remove: true"),
      UpstreamText("dropped", "http://x"),
      UpstreamText("named", "http://orders:80"),
      UpstreamText("own", "http://x"),
      UpstreamText("", "http://x")};
  int taken = 0;
  for (const std::string& from : layers) {
    for (const std::string& to : layers) taken += TakesAndAgrees(from, to) ? 1 : 0;
  }
  EXPECT_GT(taken, 20);
}

}  // namespace
}  // namespace outrider::config
