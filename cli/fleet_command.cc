#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "api/plain_options.h"
#include "cli/commands.h"
#include "cli/ctl_output.h"
#include "cli/environment.h"
#include "cli/fleet_flags.h"
#include "cli/fleet_orders.h"
#include "cli/fleet_output.h"
#include "cli/terminal.h"
#include "control/config/config_file.h"
#include "control/config/quantity.h"
#include "control/config/wording.h"
#include "control/fleet/policy.h"
#include "control/fleet/policy_file.h"
#include "control/fleet/selector.h"

namespace outrider {
namespace {

using fleet::FleetClient;
using fleet::PolicySet;

struct FleetFlags {
  // Empty for all.
  std::string Namespace() const {
    if (all_namespaces) return "";
    return its_namespace.empty() ? fleet::kDefaultNamespace : its_namespace;
  }

  fleet::FleetTarget controller = {
      .target = {.address = Environment("OUTRIDER_CONTROLLER", fleet::kDefaultControllerAddress),
                 .user = LocalUser()}};
  std::string its_namespace;
  bool all_namespaces = false;
  bool json = false;
  std::string argument;
  std::string selector;
  bool wait = false;
  std::string revision;

  // Of drain.
  std::string max_parallel = "1";
  std::string deadline;
  bool yes = false;
};

absl::StatusOr<uint32_t> ParsePositive(const char* flag, const std::string& text) {
  const absl::StatusOr<int64_t> count = ParseCount(text);
  if (count.ok() && *count >= 1 && *count <= UINT32_MAX) return static_cast<uint32_t>(*count);
  return Invalid(flag, ": must be a number from 1 up, not ", Quoted(text));
}

absl::StatusOr<v1::ListSidecarsResponse> ListSidecars(FleetClient& client,
                                                      const std::string& its_namespace) {
  v1::ListSidecarsRequest request;
  request.set_namespace_(its_namespace);
  return client.Call(request);
}

v1::ListPoliciesRequest PoliciesCalled(const PolicySet::Key& key) {
  v1::ListPoliciesRequest request;
  request.set_namespace_(key.first);
  request.set_name(key.second);
  return request;
}

// The policy that the argument names, or with none all of them.
absl::StatusOr<v1::ListPoliciesResponse> NamedPolicies(const FleetFlags& flags,
                                                       FleetClient& client) {
  auto list = client.Call(PoliciesCalled({flags.Namespace(), flags.argument}));
  if (!list.ok() || flags.argument.empty() || !list->policies().empty()) return list;
  return absl::NotFoundError(absl::StrCat("there is no policy ", Quoted(flags.argument),
                                          flags.all_namespaces ? "" : " in namespace ",
                                          flags.Namespace()));
}

absl::StatusOr<std::vector<v1::Policy>> ReadPolicies(const FleetFlags& flags) {
  const absl::StatusOr<std::string> text = ReadBoundedFile(flags.argument);
  if (!text.ok()) return text.status();
  return fleet::ParsePolicies(flags.argument, *text, flags.its_namespace);
}

// Prints each step of the policies' rollouts until they have ended. A rollback that somebody asked
// for is a failure only to the one who `applied` the policy.
absl::Status AwaitRollouts(const FleetFlags& flags, FleetClient& client,
                           std::vector<v1::Policy> policies, bool applied) {
  std::map<PolicySet::Key, std::string> shown;
  absl::Status outcome;
  while (true) {
    std::erase_if(policies, [&](const v1::Policy& policy) {
      const std::string line = flags.json ? ToJsonLine(policy) : DescribeProgress(policy);
      if (std::exchange(shown[PolicySet::KeyOf(policy)], line) != line) Print(line);
      if (!fleet::IsSettled(policy)) return false;
      const v1::PolicyCondition& ready = fleet::ReadyCondition(policy.status());
      if (ready.status() != "True" && (applied || ready.reason() != "Requested")) {
        outcome.Update(
            absl::FailedPreconditionError(policy.metadata().name() + ": " + ready.message()));
      }
      return true;
    });
    if (policies.empty()) return outcome;
    std::this_thread::sleep_for(kFleetPollPeriod);
    for (v1::Policy& policy : policies) {
      const auto list = CallPatiently(client, PoliciesCalled(PolicySet::KeyOf(policy)));
      if (!list.ok()) return list.status();
      if (list->policies().empty()) {
        return absl::NotFoundError(policy.metadata().name() + " was deleted during its rollout");
      }
      // Another replica may be a moment behind.
      const v1::PolicyMetadata& now = list->policies(0).metadata();
      if (now.uid() != policy.metadata().uid() ||
          now.generation() >= policy.metadata().generation()) {
        policy = list->policies(0);
      }
    }
  }
}

absl::Status FleetList(const FleetFlags& flags, FleetClient& client) {
  absl::StatusOr<v1::LabelSelector> selector = v1::LabelSelector();
  if (!flags.selector.empty()) selector = fleet::ParseSelector(flags.selector);
  if (!selector.ok()) return About("--selector", selector.status());
  const absl::StatusOr<v1::ListSidecarsResponse> all = ListSidecars(client, flags.Namespace());
  if (!all.ok()) return all.status();
  v1::ListSidecarsResponse list;
  for (const v1::Sidecar& sidecar : all->sidecars()) {
    if (fleet::Matches(*selector, sidecar.labels())) *list.add_sidecars() = sidecar;
  }
  Print(flags.json ? ToJsonLine(list) : Describe(list));
  return absl::OkStatus();
}

// Prints how `policy` differs from the one of its name.
absl::Status ShowEdit(FleetClient& client, const v1::Policy& policy) {
  const PolicySet::Key key = PolicySet::KeyOf(policy);
  const absl::StatusOr<v1::ListPoliciesResponse> stored = client.Call(PoliciesCalled(key));
  if (!stored.ok()) return stored.status();
  const v1::PolicySpec* before = stored->policies().empty() ? nullptr : &stored->policies(0).spec();
  const std::string edit = DescribeEdit(before, policy.spec());
  const char* summary = before == nullptr ? "new" : "changed";
  if (edit.empty() && fleet::SameSpec(*before, policy.spec())) summary = "unchanged";
  Print(absl::StrCat(key.first, "/", key.second, ": ", summary, "\n", edit));
  return absl::OkStatus();
}

absl::Status FleetDiff(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<std::vector<v1::Policy>> policies = ReadPolicies(flags);
  if (!policies.ok()) return policies.status();
  for (const v1::Policy& policy : *policies) {
    if (absl::Status status = ShowEdit(client, policy); !status.ok()) return status;
    const auto list = ListSidecars(client, policy.metadata().namespace_());
    if (!list.ok()) return list.status();
    const auto picked = std::ranges::count_if(list->sidecars(), [&](const v1::Sidecar& sidecar) {
      return fleet::Matches(policy.spec().selector(), sidecar.labels());
    });
    Print(absl::StrCat("It selects ", picked, " of ", list->sidecars_size(), " sidecars.\n"));
  }
  return absl::OkStatus();
}

absl::Status FleetApply(const FleetFlags& flags, FleetClient& client) {
  absl::StatusOr<std::vector<v1::Policy>> policies = ReadPolicies(flags);
  if (!policies.ok()) return policies.status();
  for (v1::Policy& policy : *policies) {
    if (absl::Status status = ShowEdit(client, policy); !status.ok()) return status;
    absl::StatusOr<v1::Policy> stored = client.Call(policy);
    if (!stored.ok()) return stored.status();
    policy = *std::move(stored);
    if (flags.wait) continue;
    Print(fleet::IsSettled(policy)
              ? DescribeProgress(policy)
              : "Applied. \"outrider fleet status --wait\" follows the rollout.\n");
  }
  return flags.wait ? AwaitRollouts(flags, client, *policies, /*applied=*/true) : absl::OkStatus();
}

absl::Status FleetDelete(const FleetFlags& flags, FleetClient& client) {
  v1::DeletePolicyRequest request;
  request.set_namespace_(flags.Namespace());
  request.set_name(flags.argument);
  const absl::Status status = client.Call(request).status();
  if (status.ok()) Print(absl::StrCat(flags.Namespace(), "/", flags.argument, ": deleted\n"));
  return status;
}

absl::Status FleetStatus(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<v1::ListPoliciesResponse> list = NamedPolicies(flags, client);
  if (!list.ok()) return list.status();
  if (flags.wait) {
    return AwaitRollouts(flags, client, {list->policies().begin(), list->policies().end()},
                         /*applied=*/false);
  }
  Print(flags.json ? ToJsonLine(*list) : Describe(*list));
  return absl::OkStatus();
}

absl::Status FleetHistory(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<v1::ListPoliciesResponse> list = NamedPolicies(flags, client);
  if (list.ok()) Print(flags.json ? ToJsonLine(*list) : DescribeHistory(*list));
  return list.status();
}

absl::Status FleetRollback(const FleetFlags& flags, FleetClient& client) {
  v1::RollBackPolicyRequest request;
  if (!flags.revision.empty()) {
    const absl::StatusOr<uint32_t> revision = ParsePositive("--to", flags.revision);
    if (!revision.ok()) return revision.status();
    request.set_revision(*revision);
  }
  const absl::StatusOr<v1::ListPoliciesResponse> list = NamedPolicies(flags, client);
  if (!list.ok()) return list.status();
  if (list->policies_size() != 1) {
    return Invalid("namespace ", flags.Namespace(), " has ", list->policies_size(),
                   " policies; name the one to roll back");
  }
  request.set_namespace_(flags.Namespace());
  request.set_name(list->policies(0).metadata().name());
  const absl::StatusOr<v1::Policy> policy = client.Call(request);
  if (policy.ok()) Print(DescribeProgress(*policy));
  return policy.status();
}

absl::Status FleetExplain(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<v1::ListSidecarsResponse> list = ListSidecars(client, flags.Namespace());
  if (!list.ok()) return list.status();
  std::vector<const v1::Sidecar*> named;
  std::vector<std::string> names;
  for (const v1::Sidecar& sidecar : list->sidecars()) {
    names.push_back(sidecar.name());
    if (sidecar.name() == flags.argument || sidecar.instance_id() == flags.argument) {
      named.push_back(&sidecar);
    }
  }
  if (named.empty()) {
    return absl::NotFoundError(absl::StrCat("no sidecar ", Quoted(flags.argument),
                                            " is connected in namespace ", flags.Namespace(),
                                            Suggestion(flags.argument, names)));
  }
  if (named.size() > 1) {
    return Invalid(named.size(), " sidecars are called ", Quoted(flags.argument),
                   "; give an instance from \"outrider fleet list\"");
  }
  const auto policies = client.Call(PoliciesCalled({flags.Namespace(), ""}));
  if (!policies.ok()) return policies.status();
  PolicySet set;
  for (const v1::Policy& policy : policies->policies()) {
    set.policies[PolicySet::KeyOf(policy)] = std::make_shared<const v1::Policy>(policy);
  }
  Print(Explain(*named.front(), set));
  return absl::OkStatus();
}

absl::Status OrderSelected(const FleetFlags& flags, FleetClient& client,
                           const v1::SidecarOrder& order, size_t limit) {
  if (flags.selector.empty()) return Invalid("say which sidecars, as in --selector app=web");
  const absl::StatusOr<v1::LabelSelector> selector = fleet::ParseSelector(flags.selector);
  if (!selector.ok()) return About("--selector", selector.status());
  const absl::StatusOr<v1::ListSidecarsResponse> all = ListSidecars(client, flags.Namespace());
  if (!all.ok()) return all.status();
  std::vector<v1::Sidecar> chosen;
  for (const v1::Sidecar& sidecar : all->sidecars()) {
    if (fleet::Matches(*selector, sidecar.labels())) chosen.push_back(sidecar);
  }
  if (chosen.empty()) {
    return absl::NotFoundError(absl::StrCat("no sidecar in namespace ", flags.Namespace(),
                                            " matches ", fleet::FormatSelector(*selector)));
  }
  // Those that are draining already go first, and so count against the limit.
  std::ranges::stable_partition(chosen, [](const v1::Sidecar& sidecar) {
    return sidecar.phase() != v1::DRAIN_PHASE_SERVING;
  });
  if (order.has_drain() && !flags.yes) {
    if (absl::Status status = ConfirmDrain(chosen, *all); !status.ok()) return status;
  }
  return RunOrder(client, order, chosen, limit);
}

absl::Status FleetDrain(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<uint32_t> limit = ParsePositive("--max-parallel", flags.max_parallel);
  if (!limit.ok()) return limit.status();
  v1::SidecarOrder order;
  v1::DrainRequest& drain = *order.mutable_drain();
  if (!flags.deadline.empty()) {
    const absl::StatusOr<Duration> deadline = ParseDuration(flags.deadline);
    if (!deadline.ok()) return About("--deadline", deadline.status());
    *drain.mutable_deadline() = ToMessage(*deadline);
  }
  return OrderSelected(flags, client, order, *limit);
}

absl::Status FleetResume(const FleetFlags& flags, FleetClient& client) {
  v1::SidecarOrder order;
  order.mutable_resume();
  return OrderSelected(flags, client, order, SIZE_MAX);
}

using FleetVerb = absl::Status (*)(const FleetFlags&, FleetClient&);

absl::Status RunVerb(FleetVerb verb, const FleetFlags& flags) {
  if (absl::Status status = CheckTarget(flags.controller); !status.ok()) return status;
  if (flags.all_namespaces && !flags.its_namespace.empty()) {
    return Invalid("pass --namespace or --all-namespaces, not both");
  }
  const absl::StatusOr<std::unique_ptr<FleetClient>> client = FleetClient::Create(flags.controller);
  return client.ok() ? verb(flags, **client) : client.status();
}

}  // namespace

void AddFleetCommand(Command& root) {
  const auto flags = std::make_shared<FleetFlags>();
  Command parent = root.AddCommand("fleet", "Inspect, change or drain a controller's sidecars");
  parent.AddFlag("--controller ADDR",
                 "Its address (default $OUTRIDER_CONTROLLER, else 127.0.0.1:7692)",
                 flags->controller.target.address);
  AddCredentialFlags(parent, flags->controller);
  parent.AddFlag("-n,--namespace NAME", "The namespace (default default)", flags->its_namespace);

  const auto add_verb = [&](const char* name, const char* description, FleetVerb verb) {
    return parent.AddCommand(name, description, [flags, verb] { return RunVerb(verb, *flags); });
  };
  const auto add_listing = [&](const char* name, const char* description, FleetVerb verb) {
    Command command = add_verb(name, description, verb);
    command.AddSwitch("-A,--all-namespaces", "In every namespace", flags->all_namespaces);
    command.AddSwitch("--json", "Print JSON, one reply a line", flags->json);
    return command;
  };
  const auto with_selector = [&](Command command) {
    command.AddFlag("-l,--selector SELECTOR", "Such as app=web,zone!=a", flags->selector);
    return command;
  };
  const auto with_file = [&](Command command) {
    command.AddArgument("FILE", "Policies in YAML or JSON; - is standard input", flags->argument,
                        Command::Need::kRequired);
    return command;
  };
  const auto with_policy = [&](Command command, Command::Need need = Command::Need::kOptional) {
    command.AddArgument("POLICY", "Its name", flags->argument, need);
    return command;
  };
  constexpr char kWait[] = "Show progress until the end; fail unless it is rolled out";
  with_selector(add_listing("list", "List the sidecars", FleetList));
  with_file(add_verb("diff", "Show what applying a file would change", FleetDiff));
  with_file(add_verb("apply", "Create or change policies, and begin their rollouts", FleetApply))
      .AddSwitch("--wait", kWait, flags->wait);
  with_policy(add_verb("delete", "Take a policy away", FleetDelete), Command::Need::kRequired);
  with_policy(add_listing("status", "Show the policies and their rollouts", FleetStatus))
      .AddSwitch("--wait", kWait, flags->wait);
  add_verb("explain", "Show what one sidecar gets, and why", FleetExplain)
      .AddArgument("SIDECAR", "Its name or instance", flags->argument, Command::Need::kRequired);
  with_policy(add_listing("history", "List the policies' revisions", FleetHistory));
  with_policy(add_verb("rollback", "Stop a rollout, or undo the last one", FleetRollback))
      .AddFlag("--to REVISION", "Go back to this one", flags->revision);
  Command drain = with_selector(add_verb("drain", "Drain sidecars, a few at a time", FleetDrain));
  drain.AddFlag("--max-parallel N", "How many at once (default 1)", flags->max_parallel);
  drain.AddFlag("--deadline DURATION", "For each, in place of drain.deadline", flags->deadline);
  drain.AddSwitch("-y,--yes", "Do not ask before draining a whole application", flags->yes);
  with_selector(add_verb("resume", "Serve again after a fleet drain", FleetResume));
}

}  // namespace outrider
