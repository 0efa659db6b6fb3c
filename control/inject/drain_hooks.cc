#include "control/inject/drain_hooks.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "control/config/layers.h"
#include "control/config/option.h"
#include "control/config/quantity.h"
#include "control/config/wording.h"
#include "control/inject/advice.h"
#include "control/inject/drain_timeouts.h"
#include "control/inject/hook_script.h"

namespace outrider::inject {
namespace {

using std::chrono::seconds;

constexpr Duration kMaxLbDelay = std::chrono::hours(1);

// Many clusters let CoreDNS cache answers for this long, so clients may get a deleted pod's
// address.
constexpr char kDnsLag[] = "30s";

// Requires the user's own hook to wait for the drain. `inject` cannot add the wait itself, because
// it does not know which programs the image has.
absl::Status CheckHookWaits(const Workload& workload, const yaml::Node& container, Notes& notes) {
  const int64_t admin_port = workload.after->admin_port;
  if (WaitsForDrainFirst(container["lifecycle"]["preStop"], admin_port)) return absl::OkStatus();
  return RefuseOrWarn(
      !workload.HadDrain(),
      absl::StrCat("the preStop hook of container ", config::Quoted(container["name"].text),
                   " does not wait for the drain, so the container would stop with requests in "
                   "progress. Make the hook an exec that first runs `wget -qO- http://127.0.0.1:",
                   admin_port, "/drained` (or curl), or delete it"),
      notes);
}

bool HasNoHandler(const yaml::Node& hook) {
  return std::ranges::all_of(hook.children,
                             [](const yaml::Node& handler) { return handler.is_null(); });
}

// Another native sidecar gets SIGTERM only after the application, but its hook runs at once.
absl::Status CheckOtherSidecars(const Workload& workload, Notes& notes) {
  const auto is_handed = [&workload](const yaml::Node& port) {
    return IsTcp(port) && workload.HandedAfter(port["containerPort"].number()) != nullptr;
  };
  absl::Status status;
  for (const yaml::Node& container : (*workload.pod)["spec"]["initContainers"].children) {
    const yaml::Node& hook = container["lifecycle"]["preStop"];
    if (HasNoHandler(hook) || SleepOf(hook)) continue;
    if (std::ranges::any_of(container["ports"].children, is_handed)) {
      status.Update(CheckHookWaits(workload, container, notes));
    }
  }
  return status;
}

// Gives each container a preStop hook that waits for the drain. A container can have only one, so
// a hook that only sleeps is replaced. Returns the longest such sleep.
absl::StatusOr<seconds> AddHooks(Workload& workload, Notes& notes) {
  if (absl::Status status = CheckOtherSidecars(workload, notes); !status.ok()) return status;
  Injection& injection = *workload.after;
  const yaml::Node ours = yaml::Node::Literal(
      absl::StrCat("httpGet: {path: /drained, port: ", injection.admin_port, "}"));
  seconds longest(0);
  for (yaml::Node& container : workload.pod->Ensure("spec").Items("containers")) {
    const std::string name = container["name"].text;
    const yaml::Node hook = container["lifecycle"]["preStop"];
    const std::optional<seconds> sleep = SleepOf(hook);
    if (sleep) {
      longest = std::max(longest, *sleep);
      injection.undo.Ensure("preStop").Set(name, hook);
      notes.push_back(absl::StrCat("the preStop hook of container ", config::Quoted(name),
                                   " now waits for the drain, which lasts at least the ",
                                   sleep->count(), " s that it slept"));
    }
    if (sleep || HasNoHandler(hook)) {
      container.Ensure("lifecycle").Set("preStop", ours);
    } else if (absl::Status status = CheckHookWaits(workload, container, notes); !status.ok()) {
      return status;
    }
  }
  return longest;
}

// The clients of a headless Service come for as long as DNS names the pod. Only a rolling
// Deployment can serve them that long for free: other kinds start no new pod until the old has
// gone.
void AllowForDnsLag(Workload& workload, Notes& notes) {
  InjectSettings& settings = workload.after->settings;
  const yaml::Node& object = *workload.object;
  const bool rolls =
      object["kind"].text == "Deployment" && object["spec"]["strategy"]["type"].text != "Recreate";
  const auto is_drain = [](const std::string& option) {
    return absl::StartsWith(option, "drain.");
  };
  const bool is_chosen = workload.HadDrain() || !settings.lb_delay.empty() ||
                         std::ranges::any_of(settings.assignments, is_drain);
  if (is_chosen || !rolls || !workload.after->HasDrain() || !workload.HasHeadlessService()) return;
  settings.lb_delay = kDnsLag;
  notes.push_back(absl::StrCat("it has a headless Service, and DNS may name a pod for ", kDnsLag,
                               " after it is deleted, so its drain and grace period are that much "
                               "longer; --lb-delay sets another time"));
}

absl::StatusOr<seconds> LbDelay(const InjectSettings& settings) {
  if (settings.lb_delay.empty()) return seconds(0);
  const absl::StatusOr<Duration> delay = config::ParseDuration(settings.lb_delay);
  if (!delay.ok()) return config::About("--lb-delay", delay.status());
  if (*delay > kMaxLbDelay)
    return config::Invalid("--lb-delay: at most ", config::FormatDuration(kMaxLbDelay));
  return std::chrono::ceil<seconds>(*delay);
}

// Checks the `--set` flags as `run` does. Rewrites them in `settings` so that each option appears
// once, in its standard spelling.
absl::StatusOr<Assignments> ReadOptions(InjectSettings& settings) {
  config::Layers layers;
  v1::Options& options = *layers.flags.mutable_options();
  Assignments values;
  for (const std::string& assignment : std::exchange(settings.assignments, {})) {
    const absl::StatusOr<const config::Option*> option = config::Assign(assignment, options);
    if (!option.ok()) return config::About("--set", option.status());
    values[(*option)->name()] = (*option)->Text(options);
  }
  // Options that conflict here may be valid together with those in the ConfigMap.
  const absl::Status whole = layers.Resolve().status();
  if (!whole.ok() && settings.config_map.empty()) return config::About("--set", whole);
  for (const auto& [name, value] : values) settings.assignments.push_back(name + "=" + value);
  return values;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> AddDrain(Workload& workload, Notes& notes) {
  Injection& injection = *workload.after;
  absl::StatusOr<Assignments> options = ReadOptions(injection.settings);
  if (!options.ok()) return options.status();
  AllowForDnsLag(workload, notes);
  const absl::StatusOr<seconds> delay = LbDelay(injection.settings);
  if (!delay.ok()) return delay.status();
  if (injection.HasDrain()) {
    yaml::Node& spec = workload.pod->Ensure("spec");
    const seconds grace = seconds(spec[kGrace].number(kDefaultGrace)) + *delay;
    if (*delay > seconds(0)) {
      yaml::Node& undo = injection.undo.Ensure("grace");
      undo.Set("from", spec[kGrace]);
      undo.Set("to", spec.Set(kGrace, yaml::Node::Number(grace.count())));
    }
    const absl::StatusOr<seconds> sleep = AddHooks(workload, notes);
    if (!sleep.ok()) return sleep.status();
    absl::Status status = FitTimeouts(grace, kRoutingLag + *delay, *sleep, *options);
    if (!status.ok()) return status;
  }
  std::vector<std::string> assignments;
  for (const auto& [name, value] : *options) assignments.push_back(name + "=" + value);
  return assignments;
}

void RemoveDrain(const Injection& injection, yaml::Node& pod) {
  const auto restore = [](yaml::Node& mapping, const char* key, const yaml::Node& value) {
    value.is_null() ? mapping.Erase(key) : void(mapping.Set(key, value));
  };
  yaml::Node& spec = pod.Ensure("spec");
  const yaml::Node& grace = injection.undo["grace"];
  if (!grace.is_null() && spec[kGrace].number() == grace["to"].number())
    restore(spec, kGrace, grace["from"]);
  for (yaml::Node& container : spec.Items("containers")) {
    if (!OnlyAsksIfDrained(container["lifecycle"]["preStop"], injection.admin_port)) continue;
    restore(container.Ensure("lifecycle"), "preStop",
            injection.undo["preStop"][container["name"].text]);
    container.EraseIfEmpty("lifecycle");
  }
}

}  // namespace outrider::inject
