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
  return config::ConfigFile::Parse("test", text).value().config().ShortDebugString();
}

// The layer, or the error.
std::string LayerOf(const ConfigFlags& flags, const char* file = "{}") {
  const absl::StatusOr<v1::Config> layer =
      flags.ToLayer(config::ConfigFile::Parse("f", file)->config());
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

TEST(ConfigFlagsTest, FilesAloneGetTheDefaultListener) {
  EXPECT_EQ(LayerOf({.files = {"/=site", "/a=b=c"}}), Yaml(R"(
listeners:
- name: http
  address: ":7680"
  routes:
  - {name: files, path_prefix: /, files: {directory: site}}
  - {name: files-2, path_prefix: /a, files: {directory: b=c}})"));
}

TEST(ConfigFlagsTest, InboundAndOutboundEachGiveAListenerAndItsUpstream) {
  EXPECT_EQ(LayerOf({.inbounds = {"web=:1=http://[10.0.0.1]:2"},
                     .outbound = {"3=https://a", "tcp:4=b:5", "3=https://c"},
                     .outbound_ca = "ca.pem"}),
            Yaml(R"(
listeners:
- {name: web, address: ":1", routes: [{name: default, upstream: web}]}
- name: outbound-3
  address: "127.0.0.1:3"
  outbound: true
  routes: [{name: default, upstream: outbound-3}]
- {name: outbound-4, address: "127.0.0.1:4", outbound: true, tcp_upstream: outbound-4}
upstreams:
- {name: web, endpoints: ["http://[10.0.0.1]:2"]}
- {name: outbound-3, endpoints: ["https://a", "https://c"], tls: {ca: ca.pem}}
- {name: outbound-4, endpoints: ["tcp://b:5"]})"));
}

TEST(ConfigFlagsTest, AnUpstreamForOutboundCallsIsNeverServedByDefault) {
  EXPECT_THAT(
      LayerOf({.outbound = {"1=http://a"}}, "upstreams: [{name: outbound-1, ejection: {}}]"),
      testing::Not(HasSubstr(":7680")));
  constexpr char kFile[] = R"(
listeners: [{name: out, address: "[::1]:1", outbound: true, routes: [{name: all, upstream: a}]}]
upstreams: [{name: a, endpoints: ["http://a"]}])";
  EXPECT_EQ(LayerOf({}, kFile), "");
  EXPECT_THAT(LayerOf({.listen = ":2"}, kFile), StartsWith("pass --upstream URL"));
}

TEST(ConfigFlagsTest, AllowPeerGuardsEachInboundListenerUnlessTheFileIsNarrower) {
  constexpr char kFile[] = R"(
listeners:
- {name: open, tls: {client_ca: ca.pem}}
- {name: narrow, allowed_peers: [a.svc]}
- {name: out, outbound: true})";
  EXPECT_EQ(LayerOf({.inbounds = {"web=:1=http://a"}, .allowed_peers = {"*.svc"}}, kFile), Yaml(R"(
listeners:
- {name: web, address: ":1", routes: [{name: default, upstream: web}], allowed_peers: ["*.svc"]}
- {name: open, allowed_peers: ["*.svc"]}
upstreams: [{name: web, endpoints: ["http://a"]}])"));
  EXPECT_THAT(LayerOf({.allowed_peers = {"b.svc"}}, kFile),
              StartsWith(R"(listeners.narrow.allowed_peers: "a.svc" is not admitted by --allow)"));
  EXPECT_THAT(LayerOf({.upstreams = {"http://a"}, .allowed_peers = {"a"}}),
              HasSubstr("needs --tls-client-ca"));
}

TEST(ConfigFlagsTest, GrantsAddToTheFiles) {
  EXPECT_EQ(LayerOf({.granted_directories = {"/a"}}, "grants: {directories: [/b]}"),
            Yaml("grants: {directories: [/a, /b]}"));
  EXPECT_THAT(LayerOf({.granted_sockets = {"80"}}), StartsWith("--grant-socket: "));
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
  for (const char* text :
       {"http://a", "1=", "70000=http://a", "1=a:2", "tcp:1=http://a", "tcp:1=a"}) {
    EXPECT_THAT(LayerOf({.outbound = {text}}), StartsWith("--outbound: ")) << text;
  }
  for (const char* text : {"dir", "a=dir", "/a=", "/a/*=dir"}) {
    EXPECT_THAT(LayerOf({.files = {text}}), StartsWith("--files: ")) << text;
  }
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
