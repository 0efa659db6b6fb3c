#include "control/config/kubelet_call.h"

#include <algorithm>
#include <array>
#include <utility>

#include "control/config/quantity.h"
#include "control/config/wording.h"
#include "control/yaml/emitter.h"
#include "control/yaml/node.h"

namespace outrider::config {
namespace {

// In the order of their enums.
constexpr auto kCallKinds =
    std::to_array<absl::string_view>({"none", "http", "https", "grpc", "tcp"});
constexpr auto kCallRoles = std::to_array<absl::string_view>({"probe", "hook", "hookAfterDrain"});

}  // namespace

std::string FormatKubeletCall(const KubeletCall& call) {
  yaml::Node node;
  node.Set("name", yaml::Node::String(call.name));
  node.Set("role", yaml::Node::String(kCallRoles[static_cast<size_t>(call.role)]));
  node.Set("kind", yaml::Node::String(kCallKinds[static_cast<size_t>(call.kind)]));
  if (call.port != 0) node.Set("port", yaml::Node::Number(call.port));
  if (!call.path.empty()) node.Set("path", yaml::Node::String(call.path));
  for (const auto& [name, value] : call.headers) {
    yaml::Node& header = node.Ensure("headers").Append({});
    header.Set("name", yaml::Node::String(name));
    header.Set("value", yaml::Node::String(value));
  }
  node.Set("timeout", yaml::Node::String(FormatDuration(call.timeout)));
  return yaml::Emit(node, yaml::Notation::kJson);
}

absl::StatusOr<KubeletCall> ParseKubeletCall(absl::string_view text) {
  const absl::StatusOr<yaml::Node> parsed = yaml::Node::Parse(text);
  if (!parsed.ok()) return parsed.status();
  const yaml::Node& node = *parsed;
  const auto kind = std::ranges::find(kCallKinds, node["kind"].text);
  const auto role = std::ranges::find(kCallRoles, node["role"].text);
  const int64_t port = node["port"].number();
  const absl::StatusOr<Duration> timeout = ParseDuration(node["timeout"].text);
  if (node["name"].text.empty() || kind == kCallKinds.end() || role == kCallRoles.end() ||
      !timeout.ok() || !std::in_range<uint16_t>(port) ||
      (port == 0) != (kind == kCallKinds.begin())) {
    return Invalid(Quoted(text), " needs a name, a role, a kind, a port and a timeout");
  }
  KubeletCall call = {.name = node["name"].text,
                      .role = static_cast<KubeletCall::Role>(role - kCallRoles.begin()),
                      .kind = static_cast<KubeletCall::Kind>(kind - kCallKinds.begin()),
                      .port = static_cast<uint16_t>(port),
                      .path = node["path"].text,
                      .timeout = *timeout};
  for (const yaml::Node& header : node["headers"].children) {
    call.headers.emplace_back(header["name"].text, header["value"].text);
  }
  return call;
}

}  // namespace outrider::config
