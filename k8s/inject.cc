#include "k8s/inject.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "k8s/advice.h"
#include "k8s/hand_over.h"
#include "k8s/merge_patch.h"
#include "k8s/port_choice.h"
#include "k8s/sidecar.h"
#include "k8s/spelling.h"
#include "k8s/splice.h"

namespace outrider {
namespace {

constexpr char kConfigKey[] = "config.yaml";

// Why the workload is not ours to change, or nothing.
const char* Exemption(const Workload& workload, bool removes) {
  const Yaml& metadata = (*workload.object)["metadata"];
  if (!removes && (metadata["annotations"][kOptOutAnnotation].text == "false" ||
                   (*workload.pod)["metadata"]["annotations"][kOptOutAnnotation].text == "false")) {
    return "it is annotated outrider.internal/inject: \"false\"";
  }
  const auto controls = [](const Yaml& owner) { return owner["controller"].text == "true"; };
  return std::ranges::any_of(metadata["ownerReferences"].children, controls)
             ? "another object controls it, and would undo the change"
             : nullptr;
}

// Taking the sidecar out writes the application's ports back as they were when it went in.
absl::Status CheckPortsUnchanged(const Injection& injection, const Yaml& pod) {
  for (const Yaml& container : pod["spec"]["containers"].children) {
    for (const Yaml& declared : container["ports"].children) {
      for (const HandedPort& port : injection.ports) {
        if (declared["name"].text == port.DirectName() &&
            declared["containerPort"].number() != port.application) {
          return Invalid("its port ", port.DirectName(), " is now ", declared["containerPort"].text,
                         "; set it back, use --remove, change the port and inject again");
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSettings(const InjectSettings& settings) {
  if (settings.mutual_tls && settings.tls_secret.empty()) {
    return Invalid("--mutual-tls needs --tls-secret NAME");
  }
  if (!settings.allowed_peers.empty() && !settings.mutual_tls) {
    return Invalid("--allow-peer needs --mutual-tls");
  }
  const auto is_https = [](const std::string& url) {
    return absl::StrContains(absl::AsciiStrToLower(url), "=https://");
  };
  if (!settings.outbound_secret.empty() && std::ranges::none_of(settings.outbound, is_https)) {
    return Invalid("--outbound-secret needs an --outbound PORT=https://HOST");
  }
  return absl::OkStatus();
}

class Injector {
 public:
  Injector(const InjectRequest& request, std::vector<Yaml>& was, std::vector<Yaml>& now,
           Notes& notes)
      : request_(request), originals_(ObjectsOf(was)), objects_(ObjectsOf(now)), notes_(notes) {}

  absl::Status Run() {
    if (absl::Status status = Read(); !status.ok()) return status;
    for (Workload& workload : workloads_) {
      Notes notes;
      const absl::Status status = Change(workload, notes);
      Say(*workload.object, notes);
      if (!status.ok()) return About(Describe(*workload.object), status);
    }
    if (absl::Status status = CheckOutcome(); !status.ok()) return status;
    for (size_t i = 0; i < objects_.size(); ++i) {
      const absl::Status status = Follow(*originals_[i], *objects_[i]);
      if (!status.ok()) return About(Describe(*objects_[i]), status);
    }
    if (!request_.first_step) return absl::OkStatus();
    notes_.push_back(request_.remove ? "this first step changes only the Services"
                                     : "this first step leaves the Services as they are");
    for (size_t i = 0; i < objects_.size(); ++i) {
      if (IsKind(*objects_[i], "v1", "Service") != request_.remove) *objects_[i] = *originals_[i];
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Patch() const {
    std::string text;
    for (size_t i = 0; i < objects_.size(); ++i) {
      const Yaml& was = *originals_[i];
      if (was == *objects_[i]) continue;
      if (was["metadata"]["name"].is_null()) {
        return Invalid(Describe(was), ": a patch needs the object to have a metadata.name");
      }
      absl::StrAppend(&text, text.empty() ? "" : "---\n",
                      Emit(MergePatch(was, *objects_[i]), Notation::kYaml), "\n");
    }
    return text;
  }

 private:
  void Say(const Yaml& object, const Notes& notes) {
    for (const std::string& note : notes)
      notes_.push_back(absl::StrCat(Describe(object), ": ", note));
  }

  absl::Status Read() {
    for (const std::string& text : request_.ports) {
      absl::StatusOr<PortRequest> port = PortRequest::Parse(text);
      if (!port.ok()) return port.status();
      ports_.push_back(*std::move(port));
    }
    for (Yaml* object : objects_) {
      const absl::StatusOr<Yaml*> pod = PodOf(*object);
      if (!pod.ok()) return About(Describe(*object), pod.status());
      if (*pod != nullptr) {
        const absl::StatusOr<std::optional<Injection>> injection = Injection::Read(**pod);
        if (!injection.ok()) return About(Describe(*object), injection.status());
        workloads_.push_back({object, *pod, *injection, *injection});
      } else if (!(*object)["spec"]["template"]["spec"]["containers"].is_null()) {
        Say(*object,
            {absl::StrCat("warning: left alone, because inject does not know this kind in ",
                          Quoted((*object)["apiVersion"].text))});
      }
    }
    return absl::OkStatus();
  }

  absl::Status Change(Workload& workload, Notes& notes) {
    if (const char* reason = Exemption(workload, request_.remove)) {
      notes.push_back(absl::StrCat("left alone, because ", reason));
      return absl::OkStatus();
    }
    if (workload.before) {
      absl::Status status = CheckPortsUnchanged(*workload.before, *workload.pod);
      if (!status.ok()) return status;
    }
    const Yaml former = workload.before ? RemoveSidecar(*workload.before, *workload.pod) : Yaml();
    workload.after.reset();
    if (request_.remove) {
      notes.push_back(workload.before ? "the sidecar is removed" : "it has no sidecar");
      if (workload.before) WarnOfUnseen(workload, objects_, notes);
      return absl::OkStatus();
    }
    const bool is_alone = workloads_.size() == 1;
    std::vector<Candidate> candidates = CandidatesOf(workload, objects_);
    Injection injection = {.ports = ChoosePorts(workload, candidates, is_alone, ports_)};
    if (workload.before) injection.settings = workload.before->settings;
    injection.settings.Update(request_.settings);
    const InjectSettings& settings = injection.settings;
    const bool calls_out = !settings.outbound.empty() && (is_alone || candidates.empty());
    const bool brings_listeners = !settings.config_map.empty() && is_alone && candidates.empty();
    if (injection.ports.empty() && !calls_out && !brings_listeners && !workload.before) {
      ExplainNoSidecar(candidates, settings, notes);
      return absl::OkStatus();
    }
    Injection& after = workload.after.emplace(std::move(injection));
    std::string image = request_.image.empty() ? former["image"].text : request_.image;
    if (image.empty()) {
      image = request_.default_image;
      notes.push_back(absl::StrCat("the image is ", image, "; --image names one in your registry"));
    }
    absl::Status status = CheckSettings(after.settings);
    if (status.ok()) status = FindConfig(workload, after.settings.config_map);
    if (status.ok()) status = NumberPorts(workload, candidates);
    if (status.ok()) status = AddSidecar(after, image, former, *workload.pod, notes);
    if (!status.ok()) return status;
    SummarizePorts(after, candidates, notes);
    if (!workload.before) WarnOfSharedLabels(workload, candidates, workloads_, objects_, notes);
    WarnOfUnseen(workload, objects_, notes);
    return absl::OkStatus();
  }

  // Completes NAME[:KEY] with its key, and checks the config if the ConfigMap is in the input.
  absl::Status FindConfig(const Workload& workload, std::string& config_map) const {
    if (config_map.empty()) return absl::OkStatus();
    std::pair<std::string, std::string> parts = absl::StrSplit(config_map, ':');
    auto& [name, key] = parts;
    for (const Yaml* object : objects_) {
      if (!IsKind(*object, "v1", "ConfigMap") || (*object)["metadata"]["name"].text != name ||
          !MayShareNamespace(*object, *workload.object)) {
        continue;
      }
      const Yaml& data = (*object)["data"];
      if (key.empty()) key = data.children.size() == 1 ? data.children[0].key : kConfigKey;
      if (data[key].is_null()) {
        return Invalid(Describe(*object), " has no key ", Quoted(key),
                       "; name the right one, as in --config-map NAME:KEY");
      }
      const absl::Status status = ConfigFile::Parse(key, data[key].text).status();
      if (!status.ok()) return About(Describe(*object), status);
    }
    config_map = absl::StrCat(name, ":", key.empty() ? kConfigKey : key);
    return absl::OkStatus();
  }

  absl::Status CheckOutcome() const {
    if (workloads_.empty()) {
      return Invalid("the input has no Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod");
    }
    for (const PortRequest& port : ports_) {
      if (!port.found) return Invalid("--port: no workload has the TCP port ", Quoted(port.name));
    }
    const auto has_sidecar = [](const Workload& workload) { return workload.after.has_value(); };
    if (!request_.remove && std::ranges::none_of(workloads_, has_sidecar)) {
      return Invalid("no workload could take the sidecar");
    }
    const auto has_ports = [](const Workload& workload) { return workload.HasPortsHandedOver(); };
    const InjectSettings& settings = request_.settings;
    if ((!settings.tls_secret.empty() || settings.loopback) &&
        std::ranges::none_of(workloads_, has_ports)) {
      return Invalid("--tls-secret and --loopback need a port to hand over; name one with --port");
    }
    return absl::OkStatus();
  }

  absl::Status Follow(const Yaml& was, Yaml& object) {
    if (IsKind(object, "v1", "Service")) {
      if (absl::Status status = RetargetService(workloads_, object); !status.ok()) return status;
    } else if (IsKind(object, "networking.k8s.io/v1", "NetworkPolicy")) {
      for (const Workload& workload : workloads_) RetargetPolicy(workload, object);
    } else {
      return absl::OkStatus();
    }
    Notes notes;
    AdviseOnFollower(was, object, workloads_, request_.remove, notes);
    Say(object, notes);
    return absl::OkStatus();
  }

  const InjectRequest& request_;
  const std::vector<Yaml*> originals_;
  const std::vector<Yaml*> objects_;
  Notes& notes_;
  std::vector<PortRequest> ports_;
  std::vector<Workload> workloads_;
};

}  // namespace

absl::StatusOr<std::string> Inject(const std::string& source, absl::string_view input,
                                   const InjectRequest& request, Notes& notes) {
  const std::string text = Respell(input);
  std::vector<Yaml> was;
  if (const auto roots = ParseDocuments(text); roots.ok()) {
    for (const YamlNode::Pointer& root : *roots) was.push_back(Yaml::From(*root));
  } else {
    return Invalid(source, ":", roots.status().message());
  }
  std::vector<Yaml> now = was;
  Injector injector(request, was, now, notes);
  if (absl::Status status = injector.Run(); !status.ok()) return status;
  if (request.as_patch) return injector.Patch();
  bool rewritten = false;
  std::string result = Splice(text, was, now, rewritten);
  if (rewritten) {
    notes.push_back(
        "a document could not be edited in place, so it is written anew: it means the "
        "same, but has lost its comments and anchors");
  }
  return result;
}

}  // namespace outrider
