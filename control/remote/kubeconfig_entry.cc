#include "control/remote/kubeconfig_entry.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "control/kube/client.h"
#include "control/kube/tree.h"

namespace outrider::remote {
namespace {

// A setting that kubectl has and this program lacks, and what to do about it.
using Unsupported = std::pair<const char*, const char*>;

constexpr char kImpersonation[] =
    "impersonation is not supported; use a context of that user's own";
constexpr char kPassword[] = "passwords are not supported; use a token or a client certificate";

constexpr Unsupported kUnsupportedOfClusters[] = {
    {"insecure-skip-tls-verify",
     "credentials go only to a verified server; give its certificate-authority instead"}};
constexpr Unsupported kUnsupportedOfUsers[] = {
    {"as", kImpersonation},
    {"as-uid", kImpersonation},
    {"as-groups", kImpersonation},
    {"as-user-extra", kImpersonation},
    {"username", kPassword},
    {"password", kPassword},
    {"auth-provider", "these plugins are not supported; use the provider's exec plugin"}};

absl::Status RefuseUnsupported(const KubeconfigEntry& entry, std::span<const Unsupported> keys) {
  for (const auto& [key, advice] : keys) {
    const yaml::Node& value = entry.node[key];
    const bool is_unset = value.typed ? value.is_false() : value.text.empty();
    if (!is_unset || !value.children.empty()) {
      return entry.Fault(value, absl::StrCat(key, ": ", advice));
    }
  }
  return absl::OkStatus();
}

std::string PathBeside(const KubeconfigEntry& entry, const std::string& path) {
  return std::filesystem::path(entry.file).parent_path() / path;
}

// From the file that `key` names, or from `key`-data.
absl::Status ReadPem(const KubeconfigEntry& entry, const std::string& key, std::string& pem) {
  const yaml::Node& path = entry.node[key];
  const yaml::Node& data = entry.node[key + "-data"];
  if (!path.text.empty() && !data.text.empty()) {
    return entry.Fault(data, absl::StrCat("give ", key, " or ", key, "-data, not both"));
  }
  if (!data.text.empty() &&
      !(absl::Base64Unescape(data.text, &pem) && absl::StrContains(pem, "-----BEGIN "))) {
    return entry.Fault(data, key +
                                 "-data: is not PEM in base64; `kubectl config view` leaves it "
                                 "out unless it has --raw");
  }
  if (path.text.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> text = config::ReadBoundedFile(PathBeside(entry, path.text));
  if (!text.ok()) return entry.Fault(path, absl::StrCat(key, ": ", text.status().message()));
  // Or an empty CA file would stand for the system's trust store.
  if (text->empty()) return entry.Fault(path, key + ": the file is empty");
  pem = *std::move(text);
  return absl::OkStatus();
}

// For `provideClusterInfo`.
kube::Json ClusterInfo(const KubeconfigEntry& cluster, const Context& context) {
  kube::Json info = {{"server", context.server}};
  if (!context.server_name.empty()) info["tls-server-name"] = context.server_name;
  if (const std::string& url = cluster.node["proxy-url"].text; !url.empty())
    info["proxy-url"] = url;
  if (!context.ca.empty()) info["certificate-authority-data"] = absl::Base64Escape(context.ca);
  for (const yaml::Node& extension : cluster.node["extensions"].children) {
    if (extension["name"].text == "client.authentication.k8s.io/exec") {
      info["config"] = kube::ToJson(extension["extension"]);
    }
  }
  return info;
}

absl::StatusOr<ExecPlugin> ReadPlugin(const KubeconfigEntry& user) {
  const yaml::Node& exec = user.node["exec"];
  ExecPlugin plugin = {.api_version = exec["apiVersion"].text,
                       .command = exec["command"].text,
                       .install_hint = exec["installHint"].text};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    return user.Fault(exec,
                      "exec.apiVersion: must be client.authentication.k8s.io/v1 or v1beta1, "
                      "not " +
                          config::Quoted(plugin.api_version));
  }
  if (plugin.command.empty()) return user.Fault(exec, "exec: needs a command");
  if (absl::StrContains(plugin.command, '/')) plugin.command = PathBeside(user, plugin.command);
  for (const char* key : {"args", "env"}) {
    if (!exec[key].is_null() && exec[key].kind != yaml::Kind::kList) {
      return user.Fault(exec[key], absl::StrCat("exec.", key, ": must be a list"));
    }
  }
  for (const yaml::Node& argument : exec["args"].children) {
    plugin.arguments.push_back(argument.text);
  }
  for (const yaml::Node& variable : exec["env"].children) {
    plugin.environment[variable["name"].text] = variable["value"].text;
  }
  const yaml::Node& mode = exec["interactiveMode"];
  if (mode.text == "Never") {
    plugin.interactive = ExecPlugin::Interactive::kNever;
  } else if (mode.text == "Always") {
    plugin.interactive = ExecPlugin::Interactive::kAlways;
  } else if (!mode.text.empty() && mode.text != "IfAvailable") {
    return user.Fault(mode, "exec.interactiveMode: must be Never, IfAvailable or Always");
  }
  return plugin;
}

}  // namespace

absl::Status KubeconfigEntry::Fault(const yaml::Node& at, absl::string_view message) const {
  return config::Invalid(file, ":", at.position.ToString(), ": ", message);
}

absl::Status ReadCluster(const KubeconfigEntry& cluster, const ProxyEnvironment& proxies,
                         Context& context) {
  if (absl::Status status = RefuseUnsupported(cluster, kUnsupportedOfClusters); !status.ok()) {
    return status;
  }
  const yaml::Node& server = cluster.node["server"];
  context.server = server.text;
  const absl::StatusOr<AddressText> address = kube::Client::AddressIn(context.server);
  if (!address.ok() || !std::ranges::all_of(context.server, absl::ascii_isgraph)) {
    return cluster.Fault(server.is_null() ? cluster.node : server,
                         "server: must be an https:// URL, not " + config::Quoted(server.text));
  }
  if (const yaml::Node& url = cluster.node["proxy-url"]; !url.text.empty()) {
    const absl::StatusOr<kube::ForwardProxy> proxy = kube::ForwardProxy::Parse(url.text);
    if (!proxy.ok())
      return cluster.Fault(url, absl::StrCat("proxy-url: ", proxy.status().message()));
    context.proxy = *proxy;
  } else {
    const auto proxy = proxies.ProxyFor(*address);
    if (!proxy.ok()) return proxy.status();
    context.proxy = *proxy;
  }
  context.server_name = cluster.node["tls-server-name"].text;
  return ReadPem(cluster, "certificate-authority", context.ca);
}

absl::Status ReadUser(const KubeconfigEntry& user, const KubeconfigEntry& cluster,
                      Context& context) {
  Credentials& credentials = context.credentials;
  absl::Status status = RefuseUnsupported(user, kUnsupportedOfUsers);
  status.Update(ReadPem(user, "client-certificate", credentials.certificate));
  status.Update(ReadPem(user, "client-key", credentials.key));
  if (!status.ok()) return status;
  if (credentials.certificate.empty() != credentials.key.empty()) {
    return user.Fault(user.node, "client-certificate and client-key go together");
  }
  const yaml::Node& token = user.node["token"];
  credentials.token = std::string(absl::StripAsciiWhitespace(token.text));
  if (!std::ranges::all_of(credentials.token, absl::ascii_isgraph)) {
    return user.Fault(token, "token: must be one line of ASCII with no spaces");
  }
  if (const std::string& path = user.node["tokenFile"].text; !path.empty()) {
    context.token_file = PathBeside(user, path);
  }
  // Like kubectl, it runs no plugin for a user who has credentials without one.
  if (!(credentials.token + credentials.key + context.token_file).empty()) return absl::OkStatus();
  if (user.node["exec"].is_null()) {
    return user.Fault(user.node, "the user has no token, client certificate or exec plugin");
  }
  absl::StatusOr<ExecPlugin> plugin = ReadPlugin(user);
  if (!plugin.ok()) return plugin.status();
  if (user.node["exec"]["provideClusterInfo"].is_true()) {
    plugin->cluster = ClusterInfo(cluster, context);
  }
  context.plugin = *std::move(plugin);
  return absl::OkStatus();
}

}  // namespace outrider::remote
