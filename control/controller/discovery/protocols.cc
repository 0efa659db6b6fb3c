#include "control/controller/discovery/protocols.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace outrider::controller::discovery {
namespace {

constexpr absl::string_view kHttpWords[] = {"grpc", "h2c", "http", "http2", "ws"};

constexpr absl::string_view kOpaqueWords[] = {
    "amqp",  "amqps",   "cassandra", "cql",   "dns",   "ftp",     "grpcs",    "https",
    "imap",  "imaps",   "kafka",     "ldap",  "ldaps", "mariadb", "memcache", "memcached",
    "mongo", "mongodb", "mqtt",      "mssql", "mysql", "nats",    "postgres", "postgresql",
    "redis", "smtp",    "smtps",     "ssh",   "tcp",   "tls",     "wss",      "zookeeper"};

}  // namespace

Protocol ProtocolNamed(absl::string_view name) {
  name = absl::StripPrefix(name, "kubernetes.io/");
  const std::string word = absl::AsciiStrToLower(name.substr(0, name.find('-')));
  if (std::ranges::count(kHttpWords, word) > 0) return Protocol::kHttp;
  return std::ranges::count(kOpaqueWords, word) > 0 ? Protocol::kOpaque : Protocol::kUndeclared;
}

}  // namespace outrider::controller::discovery
