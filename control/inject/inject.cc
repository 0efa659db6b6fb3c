#include "control/inject/inject.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "control/config/wording.h"
#include "control/inject/advice.h"
#include "control/inject/config_maps.h"
#include "control/inject/live.h"
#include "control/inject/merge_patch.h"
#include "control/inject/policy_editor.h"
#include "control/inject/port_choice.h"
#include "control/inject/port_numbers.h"
#include "control/inject/reachability.h"
#include "control/inject/services.h"
#include "control/inject/sidecar.h"
#include "control/yaml/emitter.h"
#include "control/yaml/spelling.h"
#include "control/yaml/splice.h"

namespace outrider::inject {
namespace {

constexpr size_t kMaxHandedPorts = 256;

// Why the workload must be left alone, or null if it may be changed.
const char* Exemption(const Workload& workload, bool removes) {
  if (!ControllerOf(*workload.object).is_null()) {
    return "another object controls it, and would undo the change";
  }
  if (removes) return nullptr;
  if (workload.HasOptedOut()) return "it is annotated outrider.internal/inject: \"false\"";
  if (!BelongsToHelmRelease(*workload.object)) return nullptr;
  return "it belongs to a Helm release, whose next upgrade would fail or undo a part of the "
         "change; run inject as Helm's post-renderer, with the plugin in k8s/helm";
}

// Removal restores the ports that the annotation records, which would lose a later edit of one.
absl::Status CheckPortsUnchanged(const Injection& injection, const yaml::Node& pod) {
  for (const yaml::Node& container : pod["spec"]["containers"].children) {
    for (const yaml::Node& declared : container["ports"].children) {
      for (const HandedPort& port : injection.ports) {
        if (declared["name"].text == port.DirectName() &&
            declared["containerPort"].number() != port.application) {
          return config::Invalid("its port ", port.DirectName(), " is now ",
                                 declared["containerPort"].text,
                                 "; set it back, use --remove, change the port and inject again");
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSettings(const Workload& workload) {
  const InjectSettings& settings = workload.after->settings;
  if (settings.mutual_tls && settings.tls_secret.empty()) {
    return config::Invalid("--mutual-tls needs --tls-secret NAME");
  }
  if (!settings.allowed_peers.empty() && !settings.mutual_tls) {
    return config::Invalid("--allow-peer needs --mutual-tls");
  }
  const auto is_https = [](const std::string& url) {
    return absl::StrContains(absl::AsciiStrToLower(url), "=https://");
  };
  if (!settings.outbound_secret.empty() && std::ranges::none_of(settings.outbound, is_https)) {
    return config::Invalid("--outbound-secret needs an --outbound PORT=https://HOST");
  }
  if (workload.after->ports.size() > kMaxHandedPorts) {
    return config::Invalid("the proxy takes at most ", kMaxHandedPorts,
                           " ports; choose them with --port");
  }
  for (const HandedPort& port : PortsIn(workload.before)) {
    if (!workload.before->settings.tls_secret.empty() && !workload.HandedAfter(port.application)) {
      return config::Invalid(
          "--port would leave port ", port.application,
          " without its TLS; name that too, or pipe --remove into a new injection");
    }
  }
  return absl::OkStatus();
}

// One run over the input. It edits `objects`, and compares them with their `originals`.
class Injector {
 public:
  Injector(const InjectRequest& request, std::vector<yaml::Node*> originals,
           std::vector<yaml::Node*> objects, Notes& notes)
      : request_(request),
        originals_(std::move(originals)),
        objects_(std::move(objects)),
        notes_(notes) {}

  absl::Status Run() {
    if (absl::Status status = Read(); !status.ok()) return status;
    const WorkloadIndex index(workloads_);
    for (yaml::Node* service : services_) selected_[service] = Connect(*service, index);
    for (Workload& workload : workloads_) {
      absl::Status status =
          Speaking(*workload.object, [&](Notes& notes) { return Plan(workload, notes); });
      if (!status.ok()) return status;
    }
    const NetworkPolicies policies(policies_, index);
    PortNumbers numbers(workloads_, policies);
    for (const Change& change : changes_) {
      absl::Status status = Speaking(*change.workload->object, [&](Notes& notes) {
        return Add(change, policies, numbers, notes);
      });
      if (!status.ok()) return status;
    }
    absl::Status status = CheckOutcome();
    if (status.ok()) status = MoveServices();
    if (!status.ok()) return status;
    if (request_.remove && (request_.first_step || MovesLiveService())) {
      KeepOnlyServices();
      return absl::OkStatus();
    }
    PolicyEditor editor(policies);
    for (const yaml::Node* policy : policies_) {
      status = Speaking(*policy, [&](Notes& notes) { return editor.Edit(*policy, notes); });
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Patch() const {
    std::string text;
    for (size_t i = 0; i < objects_.size(); ++i) {
      const yaml::Node& was = *originals_[i];
      if (was == *objects_[i]) continue;
      if (was["metadata"]["name"].is_null()) {
        return config::Invalid(Describe(was), ": a patch needs the object to have a metadata.name");
      }
      absl::StrAppend(&text, text.empty() ? "" : "---\n",
                      yaml::Emit(MergePatch(was, *objects_[i]), yaml::Notation::kYaml), "\n");
    }
    return text;
  }

 private:
  // A workload that is to get the sidecar. Between Plan and Add, its pod has none.
  struct Change {
    Workload* workload;
    yaml::Node live_pod;  // As it is in the cluster, or null.
    yaml::Node former;    // The container that it had.
    std::vector<Candidate> candidates;
  };

  // Runs a step, and puts the object's name before each of its notes and its error.
  absl::Status Speaking(const yaml::Node& object, absl::FunctionRef<absl::Status(Notes&)> step) {
    Notes notes;
    const absl::Status status = step(notes);
    std::set<absl::string_view> said;
    for (const std::string& note : notes) {
      if (said.insert(note).second) notes_.push_back(absl::StrCat(Describe(object), ": ", note));
    }
    return status.ok() ? status : config::About(Describe(object), status);
  }

  absl::Status Read() {
    for (const std::string& text : request_.ports) {
      absl::StatusOr<PortRequest> port = PortRequest::Parse(text);
      if (!port.ok()) return port.status();
      ports_.push_back(*std::move(port));
    }
    for (yaml::Node* object : objects_) {
      absl::Status status = Speaking(*object, [&](Notes& notes) { return Sort(*object, notes); });
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

  // Files the object under its kind.
  absl::Status Sort(yaml::Node& object, Notes& notes) {
    const absl::StatusOr<yaml::Node*> pod = PodOf(object);
    if (!pod.ok()) return pod.status();
    if (*pod != nullptr && IsWorkloadKind(ControllerOf(object))) {
      // It is a copy of its owner's template, so it has no say in Services and policies either.
      notes.push_back("left alone, because another object controls it, and would undo the change");
    } else if (*pod != nullptr) {
      absl::StatusOr<Workload> workload = Workload::Read(object, **pod);
      if (!workload.ok()) return workload.status();
      has_sidecars_ |= workload->before.has_value();
      workloads_.push_back(*std::move(workload));
    } else if (IsKind(object, "v1", "Service")) {
      services_.push_back(&object);
    } else if (IsKind(object, "networking.k8s.io/v1", "NetworkPolicy")) {
      policies_.push_back(&object);
    } else if (IsKind(object, "v1", "ConfigMap")) {
      config_maps_.Add(object);
    } else if (!object["spec"]["template"]["spec"]["containers"].is_null()) {
      notes.push_back(
          absl::StrCat("warning: left alone, because inject does not know this kind in ",
                       config::Quoted(object["apiVersion"].text)));
    }
    return absl::OkStatus();
  }

  // Takes out any sidecar, and decides whether the workload gets one, and for which ports.
  absl::Status Plan(Workload& workload, Notes& notes) {
    if (const char* reason = Exemption(workload, request_.remove)) {
      notes.push_back(absl::StrCat("left alone, because ", reason));
      return absl::OkStatus();
    }
    Change change = {&workload, IsLive(*workload.object) ? *workload.pod : yaml::Node()};
    if (workload.before) {
      absl::Status status = CheckPortsUnchanged(*workload.before, *workload.pod);
      if (!status.ok()) return status;
      change.former = RemoveSidecar(*workload.before, *workload.pod);
    }
    workload.after.reset();
    if (request_.remove) {
      notes.push_back(workload.before ? "the sidecar is removed" : "it has no sidecar");
      WarnOfUnseen(workload, notes);
      return absl::OkStatus();
    }
    const bool is_alone = workloads_.size() == 1;
    change.candidates = CandidatesOf(workload);
    Injection injection = {.ports = ChoosePorts(workload, change.candidates, is_alone, ports_)};
    const bool is_asked_for = request_.all || (!ports_.empty() && !injection.ports.empty());
    if (has_sidecars_ && !workload.before && !is_asked_for) {
      notes.push_back(
          "left alone, because it has no sidecar and others in the input do; --all gives it one");
      return absl::OkStatus();
    }
    if (workload.before) injection.settings = workload.before->settings;
    injection.settings.Update(request_.settings);
    const InjectSettings& settings = injection.settings;
    const bool has_none = change.candidates.empty();
    const bool calls_out = !settings.outbound.empty() && (is_alone || has_none);
    const bool brings_listeners = !settings.config_map.empty() && is_alone && has_none;
    if (injection.ports.empty() && !calls_out && !brings_listeners && !workload.before) {
      ExplainNoSidecar(change.candidates, settings, notes);
      return absl::OkStatus();
    }
    workload.after = std::move(injection);
    changes_.push_back(std::move(change));
    return CheckSettings(workload);
  }

  absl::Status Add(const Change& change, const NetworkPolicies& policies, PortNumbers& numbers,
                   Notes& notes) {
    Workload& workload = *change.workload;
    std::string image = request_.image.empty() ? change.former["image"].text : request_.image;
    if (image.empty()) {
      image = request_.default_image;
      notes.push_back(absl::StrCat("the image is ", image, "; --image names one in your registry"));
    }
    absl::Status status =
        config_maps_.Resolve(*workload.object, workload.after->settings.config_map, notes);
    if (status.ok()) status = numbers.Assign(workload, change.candidates);
    if (status.ok()) status = AddSidecar(workload, image, change.former, notes);
    if (status.ok()) status = CheckNoWayAround(workload, policies, notes);
    if (status.ok()) status = CheckWayToController(workload, policies, notes);
    if (!status.ok()) return status;
    if (!change.live_pod.is_null()) MarkDeletions(change.live_pod, *workload.pod);
    SummarizePorts(*workload.after, change.candidates, notes);
    WarnOfUnseen(workload, notes);
    return absl::OkStatus();
  }

  absl::Status CheckOutcome() const {
    if (workloads_.empty()) {
      return config::Invalid(
          "the input has no Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod of its own");
    }
    if (request_.remove) return absl::OkStatus();
    for (const PortRequest& port : ports_) {
      if (!port.found)
        return config::Invalid("--port: no workload has the TCP port ", config::Quoted(port.name));
    }
    if (changes_.empty()) return config::Invalid("no workload could take the sidecar");
    const auto has_ports = [](const Change& change) {
      return !change.workload->after->ports.empty();
    };
    const InjectSettings& settings = request_.settings;
    if ((!settings.tls_secret.empty() || settings.loopback) &&
        std::ranges::none_of(changes_, has_ports)) {
      return config::Invalid(
          "--tls-secret and --loopback need a port to hand over; name one with --port");
    }
    return absl::OkStatus();
  }

  absl::Status MoveServices() {
    for (yaml::Node* service : services_) {
      absl::Status status = Speaking(*service, [&](Notes& notes) {
        return RetargetService(selected_[service], request_.first_step, *service, notes);
      });
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

  // Whether a Service has moved that must do so before its running pods are replaced.
  bool MovesLiveService() {
    const auto runs = [](const Workload* workload) { return HasRunningPods(*workload->object); };
    for (size_t i = 0; i < objects_.size(); ++i) {
      const auto selected = selected_.find(objects_[i]);
      if (selected != selected_.end() && std::ranges::any_of(selected->second, runs) &&
          (*objects_[i])["spec"] != (*originals_[i])["spec"]) {
        return true;
      }
    }
    return false;
  }

  void KeepOnlyServices() {
    for (size_t i = 0; i < objects_.size(); ++i) {
      if (!selected_.contains(objects_[i])) *objects_[i] = *originals_[i];
    }
    notes_.push_back(absl::StrCat(
        "warning: this first step changes only the Services; apply it, then use --remove again",
        request_.first_step ? " without --first-step" : ""));
  }

  const InjectRequest& request_;
  const std::vector<yaml::Node*> originals_;
  const std::vector<yaml::Node*> objects_;
  Notes& notes_;
  std::vector<PortRequest> ports_;
  std::vector<Workload> workloads_;
  std::vector<yaml::Node*> services_;
  std::vector<yaml::Node*> policies_;
  ConfigMaps config_maps_;
  bool has_sidecars_ = false;                                     // In the input.
  std::map<const yaml::Node*, std::vector<Workload*>> selected_;  // By each Service.
  std::vector<Change> changes_;
};

}  // namespace

absl::StatusOr<std::string> Inject(const std::string& source, absl::string_view input,
                                   const InjectRequest& request, Notes& notes) {
  const std::string text = yaml::Respell(input);
  absl::StatusOr<yaml::Node> was = yaml::Node::ParseStream(text);
  if (!was.ok()) return config::Invalid(source, ":", was.status().message());
  yaml::Node now = *was;
  const absl::StatusOr<std::vector<yaml::Node*>> originals = ObjectsOf(*was);
  if (!originals.ok()) return originals.status();
  Injector injector(request, *originals, *ObjectsOf(now), notes);
  if (absl::Status status = injector.Run(); !status.ok()) return status;
  if (request.as_patch) return injector.Patch();
  bool rewritten = false;
  std::string result = yaml::Splice(text, was->children.all(), now.children.all(), rewritten);
  if (rewritten) {
    notes.push_back(
        "a document could not be edited in place, so it is written anew: it means the "
        "same, but has lost its comments and anchors");
  }
  return result;
}

}  // namespace outrider::inject
