#include "control/config/layers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "control/config/config_file.h"
#include "control/config/settings.h"
#include "control/config/validate.h"

namespace outrider::config {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

v1::Config Yaml(const char* text) { return ConfigFile::Parse("test", text).value().config(); }

class LayersTest : public testing::Test {
 protected:
  ProxyConfig Merged() const { return ToProxyConfig(layers_.Resolve().value(), 1); }

  Layers layers_ = {.file = Yaml(R"(
listeners:
- name: web
  address: ":443"
  tls: {certificates: [{certificate: a.pem, key: a.key}], client_ca: ca.pem}
  routes: [{name: all, upstream: app}, {name: api, path_prefix: /api/, upstream: app}]
upstreams: [{name: app, endpoints: ["https://a", "https://b"], tls: {server_name: app.test}}]
options: {http: {max_headers: 10, head_timeout: 1500ms, max_body_size: 1MiB}}
)")};
};

TEST_F(LayersTest, EachOptionComesFromTheHighestLayerThatSetsIt) {
  layers_.flags = Yaml("options: {http: {max_headers: 20, stall_timeout: 2s}}");
  layers_.control = Yaml("options: {http: {max_headers: 30}}");
  const Options options = Merged().options;
  EXPECT_EQ(options.http.max_headers, 30);
  EXPECT_EQ(options.http.stall_timeout, std::chrono::seconds(2));
  EXPECT_EQ(options.http.max_body_size, 1 << 20);
  EXPECT_EQ(options.http.idle_timeout, Options().http.idle_timeout);
}

TEST_F(LayersTest, ADurationIsReplacedWhole) {
  layers_.control = Yaml("options: {http: {head_timeout: 2s}, drain: {accept_timeout: 0s}}");
  EXPECT_EQ(Merged().options.http.head_timeout, std::chrono::seconds(2));
  EXPECT_EQ(Merged().options.drain.accept_timeout, std::chrono::seconds(0));
}

TEST_F(LayersTest, AHigherLayerCanUnsetAnOption) {
  layers_.control = Yaml("options: {http: {max_body_size: unset}}");
  EXPECT_EQ(Merged().options.http.max_body_size, std::nullopt);
}

TEST_F(LayersTest, EntriesOfOneNameMergeFieldByField) {
  layers_.control = Yaml(
      "listeners: [{name: web, tls: {certificates: [{certificate: b, key: c}]}}]\n"
      "upstreams: [{name: app, endpoints: ['https://c']}]");
  const ProxyConfig config = Merged();
  ASSERT_EQ(config.listeners.size(), 1);
  EXPECT_EQ(config.listeners[0].address, ":443");
  EXPECT_EQ(config.listeners[0].tls, (tls::ServerSettings{{{"b", "c"}}, "ca.pem"}));
  EXPECT_THAT(config.upstreams[0].endpoints, ElementsAre("https://c"));
  EXPECT_EQ(config.upstreams[0].server_name, "app.test");
}

TEST_F(LayersTest, AHigherLayersRoutesComeFirst) {
  layers_.control = Yaml("listeners: [{name: web, routes: [{name: new, upstream: app}]}]");
  EXPECT_THAT(Merged().listeners[0].routes,
              ElementsAre(Field(&RouteConfig::name, "new"), Field(&RouteConfig::name, "all"),
                          Field(&RouteConfig::name, "api")));
}

TEST_F(LayersTest, APrefixLosesItsLastSlash) {
  EXPECT_EQ(Merged().listeners[0].routes[1].path_prefix, "/api");
}

TEST_F(LayersTest, RemoveTakesAwayALowerLayersEntryIfThereIsOne) {
  layers_.flags = Yaml("listeners: [{name: web, routes: [{name: all, remove: true}]}]");
  EXPECT_THAT(Merged().listeners[0].routes, ElementsAre(Field(&RouteConfig::name, "api")));
  layers_.control = Yaml("listeners: [{name: web, remove: true}, {name: gone, remove: true}]");
  EXPECT_THAT(Merged().listeners, IsEmpty());
}

TEST_F(LayersTest, AnUpstreamInUseCannotBeRemoved) {
  layers_.control = Yaml("upstreams: [{name: app, remove: true}]");
  EXPECT_EQ(layers_.Resolve().status().message(),
            "listeners.web.routes.all.upstream: no upstream is called \"app\"");
}

TEST_F(LayersTest, EachSettingNamesItsLayer) {
  layers_.control = Yaml("listeners: [{name: web, address: ':1'}]");
  std::vector<std::string> lines;
  for (const v1::Setting& setting : ListSettings(layers_.Resolve().value(), layers_)) {
    lines.push_back(setting.name() + "=" + setting.value() + " " + v1::Layer_Name(setting.layer()));
  }
  EXPECT_THAT(lines, IsSupersetOf({"listeners.web.address=:1 LAYER_CONTROL",
                                   "listeners.web.tls.certificates[0].key=a.key LAYER_FILE",
                                   "upstreams.app.endpoints=https://a, https://b LAYER_FILE",
                                   "http.head_timeout=1500ms LAYER_FILE",
                                   "http.idle_timeout=65m LAYER_DEFAULT"}));
}

TEST_F(LayersTest, ChangesAreWhatWasAlteredAddedAndRemoved) {
  const v1::Config before = layers_.Resolve().value();
  layers_.control = Yaml(R"(
listeners: [{name: web, routes: [{name: all, remove: true}, {name: new, upstream: app}]}]
options: {http: {max_headers: 11, head_timeout: 1.5s}})");
  std::vector<std::string> lines;
  for (const v1::Change& change : ListChanges(before, layers_.Resolve().value())) {
    lines.push_back(change.ShortDebugString());
  }
  EXPECT_THAT(lines, ElementsAre(R"(name: "http.max_headers" old_value: "10" new_value: "11")",
                                 R"(name: "listeners.web.routes.all.upstream" old_value: "app")",
                                 R"(name: "listeners.web.routes.new.upstream" new_value: "app")"));
}

TEST_F(LayersTest, AnEmptyValueThatComesOrGoesIsAChange) {
  const v1::Config plain = layers_.Resolve().value();
  layers_.control = Yaml(R"(
listeners: [{name: web, routes: [{name: api, url_rewrite: {path: {replace_prefix_match: ""}}}]}])");
  const v1::Config stripping = layers_.Resolve().value();
  EXPECT_EQ(ListChanges(plain, stripping).size(), 1);
  EXPECT_EQ(ListChanges(stripping, plain).size(), 1);
}

TEST(ValidateLayerTest, AFieldFromALaterReleaseIsRefusedAndNotIgnored) {
  v1::Config layer;
  v1::Http2Options& http2 = *layer.mutable_options()->mutable_http2();
  http2.GetReflection()->MutableUnknownFields(&http2)->AddVarint(999, 1);
  EXPECT_EQ(ValidateLayer(layer).message(), "options.http2: this release has no field number 999");
}

TEST(ValidateLayerTest, AnEnumValueThatIsNoWordIsRefused) {
  for (const int number : {0, 99}) {
    v1::Config layer;
    layer.mutable_options()->mutable_log()->set_level(static_cast<v1::LogLevel>(number));
    EXPECT_THAT(std::string(ValidateLayer(layer).message()),
                HasSubstr("log.level: must be one of"));
  }
}

TEST(ValidateLayerTest, AListHoldsTenThousandEntries) {
  v1::Config layer;
  for (int i = 0; i < 10'000; ++i) layer.add_upstreams()->set_name(std::to_string(i));
  EXPECT_EQ(ValidateLayer(layer), absl::OkStatus());
  layer.add_upstreams()->set_name("last");
  EXPECT_EQ(ValidateLayer(layer).message(), "upstreams: more than 10000 entries");
}

}  // namespace
}  // namespace outrider::config
