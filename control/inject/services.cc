#include "control/inject/services.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "control/config/wording.h"
#include "control/inject/live.h"

namespace outrider::inject {
namespace {

// With a port's number, these mark one that had no `targetPort`, and one whose `targetPort` was a
// number and is now a name, so that removal can leave each as it was.
constexpr char kImplicitTarget[] = "outrider.internal/implicit-target-";
constexpr char kNumericTarget[] = "outrider.internal/numeric-target-";

bool MayServe(const Workload* workload) {
  return !workload->RunsToCompletion() && !workload->HasOptedOut();
}

// Moves one port of a Service.
class TargetMover {
 public:
  TargetMover(const std::vector<Workload*>& selected, const yaml::Node& service, yaml::Node& port,
              std::map<std::string, yaml::Node>& marks, Notes& notes)
      : selected_(selected), service_(service), port_(port), marks_(marks), notes_(notes) {}

  absl::Status Move(bool first_step) {
    if (target_ == 0) {
      GiveBackNumber();
      return absl::OkStatus();
    }
    std::map<int64_t, const Workload*> wanted;
    const Workload* proxied = nullptr;
    for (const Workload* workload : selected_) {
      const int64_t application = workload->Behind(target_);
      if (workload->ports.contains(application) || workload->HandedAfter(application) != nullptr ||
          application != target_) {
        servers_.push_back(workload);
        wanted[workload->InFrontOf(application)] = workload;
        if (workload->HandedAfter(application) != nullptr) proxied = workload;
      } else if (MayServe(workload)) {
        doubtful_.push_back(workload);
      }
    }
    if (wanted.empty() || (wanted.size() == 1 && wanted.contains(target_))) return absl::OkStatus();
    if (proxied != nullptr && first_step && proxied->Behind(target_) == target_) {
      NoteWait(target_, "again without --first-step");
      return absl::OkStatus();
    }
    if (proxied != nullptr && MoveToName(*proxied)) return absl::OkStatus();
    if (wanted.size() > 1) {
      const auto& [one, first] = *wanted.begin();
      const auto& [other, second] = *wanted.rbegin();
      return config::Invalid("its targetPort ", target_, " must become ", one, " for ",
                             Describe(*first->object), " but ", other, " for ",
                             Describe(*second->object), "; give the port one name in both");
    }
    if (proxied != nullptr) return MoveToProxy(*proxied);
    SetNumber(wanted.begin()->first);
    if (!first_step && !IsLive(service_)) {
      notes_.push_back(
          "warning: its targetPort is a number, so a running workload needs two steps: apply the "
          "output of --first-step, then the output without that flag");
    }
    return absl::OkStatus();
  }

 private:
  std::string Mark(const char* prefix) const {
    return absl::StrCat(prefix, port_["port"].number());
  }

  const yaml::Node& Marked(const char* prefix) const {
    return service_["metadata"]["annotations"][Mark(prefix)];
  }

  void SetTarget(yaml::Node target) {
    if (port_["targetPort"].is_null()) marks_[Mark(kImplicitTarget)] = yaml::Node::String("true");
    port_.Set("targetPort", std::move(target));
  }

  void SetNumber(int64_t number) {
    if (number == target_) return;
    SetTarget(yaml::Node::Number(number));
    if (number == port_["port"].number() && !Marked(kImplicitTarget).is_null()) {
      port_.Erase("targetPort");
      marks_[Mark(kImplicitTarget)] = {};
    }
  }

  void NoteWait(int64_t application, const char* how) {
    notes_.push_back(absl::StrCat(
        "warning: it leads past the proxy, to port ", application,
        ", until every pod has the sidecar; once the rollout has finished, inject ", how));
  }

  // False if the servers have no name in common.
  bool MoveToName(const Workload& proxied) {
    const int64_t application = proxied.Behind(target_);
    for (const std::string& name : proxied.NamesOf(application)) {
      const auto has_name = [&](const Workload* server) {
        return server->IsKnownAs(server->Behind(target_), name);
      };
      if (!std::ranges::all_of(servers_, has_name)) continue;
      SetTarget(yaml::Node::String(name));
      marks_[Mark(kNumericTarget)] = yaml::Node::String(std::to_string(application));
      notes_.push_back(absl::StrCat("its targetPort ", target_, " is now ", config::Quoted(name),
                                    ", which suits pods with and without the sidecar"));
      for (const Workload* workload : doubtful_) {
        notes_.push_back(absl::StrCat("warning: it no longer leads to ",
                                      Describe(*workload->object),
                                      ", which has its labels but declares no port ", application,
                                      "; if that serves the port, declare it there as ",
                                      config::Quoted(name), " and inject again"));
      }
      return true;
    }
    return false;
  }

  absl::Status MoveToProxy(const Workload& proxied) {
    const int64_t application = proxied.Behind(target_);
    const int64_t proxy = proxied.InFrontOf(application);
    if (!doubtful_.empty()) {
      return config::Invalid("it also selects ", Describe(*doubtful_[0]->object),
                             ", which declares no port ", application,
                             " and would get requests on ", proxy,
                             "; declare the port there if it serves it, or else annotate it ",
                             kOptOutAnnotation, ": \"false\"");
    }
    const auto has_pods_without = [&](const Workload* server) {
      const HandedPort* old = server->HandedBefore(server->Behind(target_));
      return old != nullptr && old->proxy == proxy ? IsRollingOut(*server->object)
                                                   : HasRunningPods(*server->object);
    };
    const auto may_have_pods_without = [](const Workload* server) {
      return !IsLive(*server->object) && !server->before;
    };
    const bool waits = std::ranges::any_of(servers_, has_pods_without);
    SetNumber(waits ? application : proxy);
    if (waits) {
      NoteWait(application, "what `kubectl get` then gives");
    } else if (std::ranges::any_of(servers_, may_have_pods_without)) {
      notes_.push_back(
          "warning: its targetPort is the number of a port that has no name, so a running "
          "workload needs two steps: apply the output of --first-step, wait for the rollout to "
          "finish, then apply the output without that flag");
    }
    return absl::OkStatus();
  }

  void GiveBackNumber() {
    const int64_t number = Marked(kNumericTarget).number();
    const auto gives_back = [&](const Workload* workload) {
      return workload->HandedBefore(number) != nullptr &&
             workload->NamesOf(number).contains(TargetOf(port_).text);
    };
    const auto keeps = [&](const Workload* workload) { return workload->HandedAfter(number); };
    if (std::ranges::none_of(selected_, gives_back) || std::ranges::any_of(selected_, keeps))
      return;
    marks_[Mark(kNumericTarget)] = {};
    // Until the last sidecar has gone, a NetworkPolicy may admit the name alone.
    const auto runs = [](const Workload* workload) { return HasRunningPods(*workload->object); };
    if (std::ranges::none_of(selected_, runs)) return SetNumber(number);
    marks_[Mark(kImplicitTarget)] = {};
    notes_.push_back(absl::StrCat("its targetPort stays ", config::Quoted(TargetOf(port_).text),
                                  ", which suits pods with and without the sidecar"));
  }

  const std::vector<Workload*>& selected_;
  const yaml::Node& service_;
  yaml::Node& port_;
  std::map<std::string, yaml::Node>& marks_;  // Changes to the Service's annotations.
  Notes& notes_;
  const int64_t target_ = TargetOf(port_).number();  // 0 for a name.
  std::vector<const Workload*> servers_;
  // A worker may have the labels of its web server, and a canary may declare no port.
  std::vector<const Workload*> doubtful_;
};

// A headless Service's name gives the pods' addresses, and each client brings the port itself.
void WarnOfDirectCallers(const std::vector<Workload*>& selected, Notes& notes) {
  for (const Workload* workload : selected) {
    for (const HandedPort& port : PortsIn(workload->after)) {
      notes.push_back(
          absl::StrCat("warning: it is headless, so its clients reach the proxy and its "
                       "drain only if they dial port ",
                       port.proxy, " in place of ", port.application));
    }
  }
}

}  // namespace

std::vector<Workload*> Connect(const yaml::Node& service, const WorkloadIndex& index) {
  if (service["spec"]["selector"].children.empty()) return {};
  yaml::Node selector;
  selector.Set("matchLabels", service["spec"]["selector"]);
  std::vector<Workload*> selected = index.Select(NamespaceOf(service), selector);
  const bool has_one = std::ranges::count_if(selected, MayServe) == 1;
  for (Workload* workload : selected) {
    workload->services.push_back(
        {&service, has_one && MayServe(workload) && workload->IsSingledOutBy(selector)});
  }
  return selected;
}

absl::Status RetargetService(const std::vector<Workload*>& selected, bool first_step,
                             yaml::Node& service, Notes& notes) {
  if (selected.empty()) return absl::OkStatus();
  std::map<std::string, yaml::Node> marks;
  for (yaml::Node& port : service.Ensure("spec").Items("ports")) {
    if (!IsTcp(port)) continue;
    absl::Status status = TargetMover(selected, service, port, marks, notes).Move(first_step);
    if (!status.ok()) return status;
  }
  for (const auto& [mark, value] : marks) Annotate(service, mark, value);
  if (IsHeadless(service)) WarnOfDirectCallers(selected, notes);
  return absl::OkStatus();
}

}  // namespace outrider::inject
