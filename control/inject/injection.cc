#include "control/inject/injection.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/strip.h"
#include "control/config/wording.h"
#include "control/inject/objects.h"
#include "control/yaml/emitter.h"

namespace outrider::inject {
namespace {

template <typename Value>
using Flag = std::pair<const char*, Value InjectSettings::*>;

constexpr auto kTexts = std::to_array<Flag<std::string>>({
    {"config-map", &InjectSettings::config_map},
    {"tls-secret", &InjectSettings::tls_secret},
    {"outbound-secret", &InjectSettings::outbound_secret},
    {"lb-delay", &InjectSettings::lb_delay},
    {"controller", &InjectSettings::controller},
});
constexpr auto kLists = std::to_array<Flag<std::vector<std::string>>>({
    {"set", &InjectSettings::assignments},
    {"outbound", &InjectSettings::outbound},
    {"allow-peer", &InjectSettings::allowed_peers},
});
constexpr auto kSwitches = std::to_array<Flag<bool>>({
    {"mutual-tls", &InjectSettings::mutual_tls},
    {"loopback", &InjectSettings::loopback},
});

}  // namespace

int64_t OutboundPort(absl::string_view outbound) {
  outbound = absl::StripPrefix(outbound, "tcp:");
  return yaml::Node::String(outbound.substr(0, outbound.find('='))).number(-1);
}

void InjectSettings::Update(const InjectSettings& later) {
  for (const auto& [flag, text] : kTexts) {
    if (!(later.*text).empty()) this->*text = later.*text;
  }
  for (const auto& [flag, on] : kSwitches) this->*on |= later.*on;
  assignments.insert(assignments.end(), later.assignments.begin(), later.assignments.end());
  // A peer that is left out must lose its right to call.
  if (!later.allowed_peers.empty()) allowed_peers = later.allowed_peers;
  std::erase_if(outbound, [&later](const std::string& call) {
    return std::ranges::count(later.outbound, OutboundPort(call), OutboundPort) > 0 &&
           std::ranges::count(later.outbound, call) == 0;
  });
  for (const std::string& call : later.outbound) {
    if (std::ranges::count(outbound, call) == 0) outbound.push_back(call);
  }
}

absl::StatusOr<std::optional<Injection>> Injection::Read(const yaml::Node& pod) {
  const yaml::Node& annotation = pod["metadata"]["annotations"][kInjectionAnnotation];
  if (annotation.is_null()) return std::optional<Injection>();
  const yaml::Node record = yaml::Node::Parse(annotation.text).value_or(yaml::Node());
  Injection injection = {.admin_port = record["admin"].number(), .undo = record["undo"]};
  InjectSettings& settings = injection.settings;
  for (const auto& [flag, text] : kTexts) settings.*text = record[flag].text;
  for (const auto& [flag, list] : kLists) {
    for (const yaml::Node& value : record[flag].children) (settings.*list).push_back(value.text);
  }
  for (const auto& [flag, on] : kSwitches) settings.*on = record[flag].is_true();
  for (const yaml::Node& port : record["ports"].children) {
    injection.ports.push_back(
        {port.key, port["scheme"].text, port["application"].number(), port["proxy"].number()});
  }
  const bool undo_fits = injection.undo.is_null() || injection.undo.kind == yaml::Kind::kMapping;
  if (injection.admin_port == 0 || !undo_fits || injection.Find(&HandedPort::proxy, 0) != nullptr ||
      injection.Find(&HandedPort::application, 0) != nullptr) {
    return config::Invalid(
        "the annotation ", kInjectionAnnotation,
        " is damaged; restore it, or inject the manifest as it was without the sidecar");
  }
  return std::optional(std::move(injection));
}

void Injection::Erase(yaml::Node& pod) { Annotate(pod, kInjectionAnnotation, {}); }

void Injection::Write(yaml::Node& pod) const {
  yaml::Node record;
  for (const auto& [flag, text] : kTexts) {
    if (!(settings.*text).empty()) record.Set(flag, yaml::Node::String(settings.*text));
  }
  for (const auto& [flag, list] : kLists) {
    for (const std::string& value : settings.*list)
      record.Ensure(flag).Append(yaml::Node::String(value));
  }
  for (const auto& [flag, on] : kSwitches) {
    if (settings.*on) record.Set(flag, yaml::Node::Literal("true"));
  }
  for (const HandedPort& port : ports) {
    yaml::Node& entry = record.Ensure("ports").Ensure(port.name);
    entry.Set("scheme", yaml::Node::String(port.scheme));
    entry.Set("application", yaml::Node::Number(port.application));
    entry.Set("proxy", yaml::Node::Number(port.proxy));
  }
  record.Set("admin", yaml::Node::Number(admin_port));
  if (!undo.is_null()) record.Set("undo", undo);
  Annotate(pod, kInjectionAnnotation,
           yaml::Node::String(yaml::Emit(record, yaml::Notation::kJson)));
}

const HandedPort* Injection::Find(int64_t HandedPort::* side, int64_t number) const {
  const auto found = std::ranges::find(ports, number, side);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace outrider::inject
