#include "cli/fleet_output.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/message_text.h"
#include "cli/terminal.h"
#include "control/config/enum_word.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/policy.h"
#include "control/config/fleet/revisions.h"
#include "control/config/fleet/selector.h"
#include "control/config/paths.h"
#include "control/config/quantity.h"
#include "control/config/settings.h"
#include "control/controller/rollout/assignment.h"

namespace outrider {
namespace {

using std::to_string;
using Values = std::map<std::string, std::string>;  // By path.

constexpr char kRemoved[] = "(removed)";

std::string StateWord(const v1::Sidecar& sidecar) {
  return config::EnumWord(v1::SidecarState_descriptor(), sidecar.state());
}

std::string Health(const v1::Sidecar& sidecar) {
  if (sidecar.phase() == v1::DRAIN_PHASE_SERVING) return sidecar.ready() ? "ready" : "not_ready";
  return config::EnumWord(v1::DrainPhase_descriptor(), sidecar.phase());
}

std::string FullName(const v1::Policy& policy) {
  return policy.metadata().namespace_() + "/" + policy.metadata().name();
}

std::string Phase(const v1::Policy& policy) {
  const bool is_seen = policy.status().observed_generation() == policy.metadata().generation();
  return fleet::PhaseWord(is_seen ? policy.status().phase() : v1::PolicyStatus::Pending);
}

Values ConfigValues(const v1::PolicySpec& spec) {
  const absl::StatusOr<v1::Config> config = fleet::ParsePolicyConfig(fleet::ToJson(spec.config()));
  if (!config.ok()) return {{"(unreadable)", std::string(config.status().message())}};
  Values values;
  for (const v1::Change& change : config::ListChanges({}, *config))
    values[change.name()] = change.new_value();
  const auto add_removals = [&](const std::string& list, const auto& entries) {
    for (const auto& entry : entries) {
      if (entry.remove()) values[config::FieldPath(list, entry.name())] = kRemoved;
    }
  };
  add_removals("listeners", config->listeners());
  add_removals("upstreams", config->upstreams());
  for (const v1::Listener& listener : config->listeners()) {
    add_removals("listeners." + listener.name() + ".routes", listener.routes());
  }
  return values;
}

Values SpecValues(const v1::PolicySpec& spec) {
  Values values = ConfigValues(spec);
  values["selector"] = fleet::FormatSelector(spec.selector());
  values["priority"] = to_string(spec.priority());
  if (const absl::StatusOr<fleet::Plan> plan = fleet::PlanOf(spec); plan.ok()) {
    values["rollout.canaryPercent"] = to_string(plan->canary_percent);
    values["rollout.pause"] = config::FormatDuration(plan->pause);
    values["rollout.maxErrorRate"] = absl::StrCat(plan->max_error_rate);
  }
  return values;
}

std::string Why(const v1::Policy& policy, const v1::Sidecar& sidecar) {
  const v1::PolicyRevision* revision = rollout::RevisionFor(policy, sidecar);
  std::string why = "no revision is in force here";
  if (revision != nullptr) {
    why = fleet::FormatSelector(revision->spec().selector()) +
          (rollout::Picks(revision, sidecar) ? " matches" : " does not match");
  }
  if (policy.status().phase() == v1::PolicyStatus::Complete ||
      !rollout::Concerns(policy, sidecar)) {
    return why;
  }
  if (policy.status().phase() == v1::PolicyStatus::Canary) {
    why += rollout::IsCanary(policy, sidecar) ? "; a canary" : "; not a canary";
  }
  return why + "; " + fleet::ReadyCondition(policy.status()).message();
}

std::string ExplainValues(const v1::Sidecar& sidecar, const rollout::PolicySet& policies) {
  struct Source {
    std::string value;
    std::vector<std::string> policies;  // The winner first.
  };
  std::map<std::string, Source> sources;
  const rollout::Selection selection(policies, sidecar);
  for (int i = 0; i < selection.ids.size(); ++i) {
    for (const auto& [path, value] : ConfigValues(selection.revisions[i]->spec())) {
      if (value == kRemoved) {
        const std::string below = path + ".";
        std::erase_if(sources, [&](const auto& s) { return absl::StartsWith(s.first, below); });
      }
      Source& source = sources[path];
      source.value = value;
      source.policies.insert(source.policies.begin(), selection.ids[i].policy());
    }
  }
  if (sources.empty()) return "No policy sets anything.\n";
  std::vector<TableRow> rows = {{"NAME", "VALUE", "FROM", "NOTE"}};
  for (const auto& [path, source] : sources) {
    const std::vector<std::string>& from = source.policies;
    std::string note;
    if (from.size() > 1) note = "wins over " + absl::StrJoin(from.begin() + 1, from.end(), ", ");
    if (std::count(sidecar.overridden().begin(), sidecar.overridden().end(), path) > 0) {
      note = "loses to the sidecar's own control layer; see \"outrider ctl get\"";
    }
    rows.push_back({path, source.value, from.front(), note});
  }
  return FormatTable(rows);
}

}  // namespace

std::string SidecarName(const v1::Sidecar& sidecar) {
  return Printable(absl::StrCat(sidecar.name(), " (", sidecar.instance_id(), ")"));
}

std::string Describe(const v1::ListSidecarsResponse& list) {
  std::vector<TableRow> rows = {{"NAMESPACE", "NAME", "INSTANCE", "HEALTH", "STATE", "POLICIES",
                                 "CONFIG", "RELEASE", "LABELS"}};
  std::string rejections;
  for (const v1::Sidecar& sidecar : list.sidecars()) {
    rows.push_back({sidecar.namespace_(), sidecar.name(), sidecar.instance_id(), Health(sidecar),
                    StateWord(sidecar), OrDash(fleet::FormatRevisions(sidecar.applied())),
                    to_string(sidecar.config_version()), sidecar.release(),
                    OrDash(fleet::FormatLabels(sidecar.labels()))});
    if (sidecar.rejection().empty()) continue;
    absl::StrAppend(&rejections, SidecarName(sidecar), ": ", Printable(sidecar.rejection()), "\n");
  }
  return FormatTable(rows) + (rejections.empty() ? "" : "\n") + rejections;
}

std::string Describe(const v1::ListPoliciesResponse& list) {
  std::vector<TableRow> rows = {
      {"NAMESPACE", "NAME", "SELECTOR", "PRIORITY", "PHASE", "UPDATED", "REJECTED", "MESSAGE"}};
  for (const v1::Policy& policy : list.policies()) {
    const v1::PolicyStatus& status = policy.status();
    rows.push_back({policy.metadata().namespace_(), policy.metadata().name(),
                    fleet::FormatSelector(policy.spec().selector()),
                    to_string(policy.spec().priority()), Phase(policy),
                    absl::StrCat(status.updated(), "/", status.matched()),
                    to_string(status.rejected()), fleet::ReadyCondition(status).message()});
  }
  return FormatTable(rows);
}

std::string DescribeHistory(const v1::ListPoliciesResponse& list) {
  std::vector<TableRow> rows = {{"POLICY", "REVISION", "TIME", "OUTCOME", "CHANGED", "MESSAGE"}};
  for (const v1::Policy& policy : list.policies()) {
    Values last;
    for (const v1::PolicyRevision& revision : policy.status().history()) {
      Values values = SpecValues(revision.spec());
      std::vector<std::string> changed;
      for (const auto& [path, value] : values) {
        if (!last.empty() && (!last.contains(path) || last[path] != value)) changed.push_back(path);
      }
      for (const auto& [path, value] : last) {
        if (!values.contains(path)) changed.push_back(path);
      }
      last = std::move(values);
      std::string outcome = fleet::PhaseWord(revision.outcome());
      if (revision.number() == policy.status().candidate_revision()) outcome = Phase(policy);
      if (revision.number() == policy.status().stable_revision()) outcome = "in_force";
      rows.push_back({FullName(policy), to_string(revision.number()), TimeText(revision.time()),
                      outcome, OrDash(absl::StrJoin(changed, ", ")), revision.message()});
    }
  }
  return FormatTable(rows);
}

std::string DescribeProgress(const v1::Policy& policy) {
  const v1::PolicyStatus& status = policy.status();
  std::string line = absl::StrCat(FullName(policy), ": ", Phase(policy));
  if (status.observed_generation() == policy.metadata().generation()) {
    absl::StrAppend(&line, ": ", fleet::ReadyCondition(status).message());
    if (status.phase() != v1::PolicyStatus::RolledBack) {
      absl::StrAppend(&line, " (", status.updated(), " of ", status.matched(), " updated)");
    }
  }
  return Printable(line) + "\n";
}

std::string DescribeEdit(const v1::PolicySpec* before, const v1::PolicySpec& after) {
  const Values old_values = before != nullptr ? SpecValues(*before) : Values();
  const Values new_values = SpecValues(after);
  std::map<std::string, std::string> lines;
  const auto add = [&](const char* mark, const Values& values, const Values& others) {
    for (const auto& [path, value] : values) {
      if (others.contains(path) && others.at(path) == value) continue;
      lines[path] += Printable(absl::StrCat(mark, path, ": ", value)) + "\n";
    }
  };
  add("- ", old_values, new_values);
  add("+ ", new_values, old_values);
  std::string text;
  for (const auto& [path, line] : lines) text += line;
  return text;
}

std::string Explain(const v1::Sidecar& sidecar, const rollout::PolicySet& policies) {
  std::vector<TableRow> summary = {{"Sidecar", sidecar.namespace_() + "/" + SidecarName(sidecar)},
                                   {"Labels", OrDash(fleet::FormatLabels(sidecar.labels()))},
                                   {"Health", Health(sidecar)},
                                   {"State", StateWord(sidecar)},
                                   {"In force", OrDash(fleet::FormatRevisions(sidecar.applied()))}};
  if (!sidecar.rejection().empty()) {
    summary.push_back(
        {"Rejected", fleet::FormatRevisions(sidecar.offered()) + ": " + sidecar.rejection()});
  }
  std::vector<TableRow> rows = {{"POLICY", "REVISION", "PRIORITY", "APPLIES", "WHY"}};
  for (const v1::Policy* policy : policies.All()) {
    const v1::PolicyRevision* revision = rollout::RevisionFor(*policy, sidecar);
    rows.push_back({policy->metadata().name(),
                    revision != nullptr ? to_string(revision->number()) : "-",
                    revision != nullptr ? to_string(revision->spec().priority()) : "-",
                    rollout::Picks(revision, sidecar) ? "yes" : "no", Why(*policy, sidecar)});
  }
  return absl::StrCat(FormatTable(summary), "\n", FormatTable(rows), "\n",
                      ExplainValues(sidecar, policies));
}

}  // namespace outrider
