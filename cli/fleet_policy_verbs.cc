#include <algorithm>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cli/fleet_orders.h"
#include "cli/fleet_output.h"
#include "cli/fleet_verbs.h"
#include "cli/message_text.h"
#include "cli/terminal.h"
#include "control/config/config_file.h"
#include "control/config/fleet/policy_file.h"
#include "control/config/fleet/selector.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

using rollout::PolicySet;
using rpc::FleetClient;

// The policy that the argument names, or with none all of them.
absl::StatusOr<v1::ListPoliciesResponse> NamedPolicies(const FleetFlags& flags,
                                                       FleetClient& client) {
  auto list = client.Call(PoliciesCalled({flags.Namespace(), flags.argument}));
  if (!list.ok() || flags.argument.empty() || !list->policies().empty()) return list;
  return absl::NotFoundError(absl::StrCat("there is no policy ", config::Quoted(flags.argument),
                                          flags.all_namespaces ? "" : " in namespace ",
                                          flags.Namespace()));
}

absl::StatusOr<std::vector<v1::Policy>> ReadPolicies(const FleetFlags& flags) {
  const absl::StatusOr<std::string> text = config::ReadBoundedFile(flags.argument);
  if (!text.ok()) return text.status();
  return fleet::ParsePolicies(flags.argument, *text, flags.its_namespace, flags.default_namespace);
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

enum class EditVerb : bool { kDiff, kApply };

// Prints how `policy` differs from the one of its name: from its spec, unless that was rolled back
// or refused, and then from the revision that is in force.
absl::Status ShowEdit(FleetClient& client, const v1::Policy& policy, EditVerb verb) {
  const PolicySet::Key key = PolicySet::KeyOf(policy);
  const auto show = [&key](const std::string& summary, const std::string& edit) {
    Print(absl::StrCat(key.first, "/", key.second, ": ", summary, "\n", edit));
    return absl::OkStatus();
  };
  const absl::StatusOr<v1::ListPoliciesResponse> list = client.Call(PoliciesCalled(key));
  if (!list.ok()) return list.status();
  if (list->policies().empty()) return show("new", DescribeEdit(nullptr, policy.spec()));
  const v1::Policy& stored = list->policies(0);
  const bool is_same = fleet::SameSpec(stored.spec(), policy.spec());
  const v1::PolicyStatus& status = stored.status();
  if (!fleet::IsSettled(stored) || status.phase() == v1::PolicyStatus::Complete ||
      (is_same && verb == EditVerb::kApply)) {
    return show(is_same ? "unchanged" : "changed", DescribeEdit(&stored.spec(), policy.spec()));
  }
  const v1::PolicyRevision* stable = fleet::FindRevision(status, status.stable_revision());
  std::string edit = DescribeEdit(stable != nullptr ? &stable->spec() : nullptr, policy.spec());
  const bool differs = stable == nullptr || !fleet::SameSpec(stable->spec(), policy.spec());
  if (is_same && differs) {
    edit += "This spec has been tried, so applying it does nothing; edit it to try once more.\n";
  }
  return show(stable == nullptr ? "no revision is in force"
                                : absl::StrCat(differs ? "changed" : "unchanged", " from revision ",
                                               stable->number(), ", which is in force"),
              edit);
}

}  // namespace

absl::Status FleetDiff(const FleetFlags& flags, FleetClient& client) {
  const absl::StatusOr<std::vector<v1::Policy>> policies = ReadPolicies(flags);
  if (!policies.ok()) return policies.status();
  for (const v1::Policy& policy : *policies) {
    if (absl::Status status = ShowEdit(client, policy, EditVerb::kDiff); !status.ok())
      return status;
    const auto list = client.Call(SidecarsIn(policy.metadata().namespace_()));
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
    if (absl::Status status = ShowEdit(client, policy, EditVerb::kApply); !status.ok())
      return status;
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
    return config::Invalid("namespace ", flags.Namespace(), " has ", list->policies_size(),
                           " policies; name the one to roll back");
  }
  request.set_namespace_(flags.Namespace());
  request.set_name(list->policies(0).metadata().name());
  const absl::StatusOr<v1::Policy> policy = client.Call(request);
  if (policy.ok()) Print(DescribeProgress(*policy));
  return policy.status();
}

}  // namespace outrider
