#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "cli/config_flags.h"
#include "cli/terminal.h"
#include "control/config/config_file.h"

namespace outrider {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr char kFileWithListener[] = R"(
listeners: [{name: http, address: ":1", routes: [{name: all, upstream: shop}]}]
upstreams: [{name: shop, endpoints: ["http://shop"]}])";

std::string Yaml(const char* text) {
  return ConfigFile::Parse("test", text).value().config().ShortDebugString();
}

// The layer, or the error.
std::string LayerOf(const ConfigFlags& flags, const char* file = "{}") {
  const absl::StatusOr<v1::Config> layer = flags.ToLayer(ConfigFile::Parse("f", file)->config());
  return layer.ok() ? layer->ShortDebugString() : std::string(layer.status().message());
}

TEST(ConfigFlagsTest, AnUpstreamAloneGetsTheDefaultListener) {
  EXPECT_EQ(LayerOf({.upstreams = {"http://a", "http://b"}}), Yaml(R"(
listeners: [{name: http, address: ":7680", routes: [{name: default, upstream: app}]}]
upstreams: [{name: app, endpoints: ["http://a", "http://b"]}])"));
}

TEST(ConfigFlagsTest, FlagsBuildTheSameConfigAsAFile) {
  EXPECT_EQ(LayerOf({.listen_tls = ":443",
                     .tls_certs = {"a.pem", "b.pem"},
                     .tls_keys = {"a.key", "b.key"},
                     .tls_client_ca = "clients.pem",
                     .upstreams = {"https://a"},
                     .upstream_ca = "ca.pem",
                     .upstream_cert = "me.pem",
                     .upstream_key = "me.key",
                     .upstream_server_name = "app.test",
                     .assignments = {"log.level=debug", "log.level=error"}}),
            Yaml(R"(
listeners:
- name: https
  address: ":443"
  tls:
    certificates: [{certificate: a.pem, key: a.key}, {certificate: b.pem, key: b.key}]
    client_ca: clients.pem
  routes: [{name: default, upstream: app}]
upstreams:
- name: app
  endpoints: ["https://a"]
  tls: {ca: ca.pem, server_name: app.test, client_certificate: {certificate: me.pem, key: me.key}}
options: {log: {level: error}})"));
}

TEST(ConfigFlagsTest, ListenMovesTheFilesListenerAndKeepsItsRoutes) {
  EXPECT_EQ(LayerOf({}, kFileWithListener), "");
  EXPECT_EQ(LayerOf({.listen = ":2"}, kFileWithListener),
            Yaml("listeners: [{name: http, address: ':2'}]"));
}

TEST(ConfigFlagsTest, AListenerFromFlagsUsesTheFilesOnlyUpstream) {
  EXPECT_EQ(
      LayerOf({.listen = ":2"}, "upstreams: [{name: shop, endpoints: ['http://shop']}]"),
      Yaml("listeners: [{name: http, address: ':2', routes: [{name: default, upstream: shop}]}]"));
}

TEST(ConfigFlagsTest, AFlagThatWouldDoNothingIsRefused) {
  EXPECT_THAT(LayerOf({.upstreams = {"http://a"}}, kFileWithListener), HasSubstr("no effect"));
  EXPECT_THAT(LayerOf({.upstreams = {"http://a"}, .upstream_ca = "ca.pem"}),
              HasSubstr("no effect"));
  EXPECT_THAT(LayerOf({.tls_client_ca = "ca.pem", .upstreams = {"http://a"}}),
              HasSubstr("need --listen-tls"));
}

TEST(ConfigFlagsTest, AnErrorNamesTheFlag) {
  EXPECT_THAT(LayerOf({.listen = "80", .upstreams = {"http://a"}}), StartsWith("--listen: "));
  EXPECT_THAT(LayerOf({.upstreams = {"ftp://a"}}), StartsWith("--upstream: "));
  EXPECT_THAT(LayerOf({.upstreams = {"https://a"}, .upstream_key = "k"}),
              StartsWith("--upstream-cert and --upstream-key: "));
  EXPECT_THAT(LayerOf({.listen_tls = ":1", .tls_certs = {"a"}}), HasSubstr("--tls-key FILE"));
  EXPECT_THAT(LayerOf({.assignments = {"debug"}}), StartsWith("--set: expected NAME=VALUE"));
}

TEST(TerminalTest, ControlCharactersAreEscapedAndOtherTextIsNot) {
  EXPECT_EQ(Printable("\x1b[2J\n\xc2\x9b caf\xc3\xa9 \xc2\xa3"),
            "\\u001b[2J\\u000a\\u009b caf\xc3\xa9 \xc2\xa3");
}

TEST(TerminalTest, ATablesColumnsLineUp) {
  EXPECT_EQ(FormatTable({{"A", "B", "C"}, {"long", "", "x\n"}}), "A     B  C\nlong     x\\u000a\n");
}

}  // namespace
}  // namespace outrider
