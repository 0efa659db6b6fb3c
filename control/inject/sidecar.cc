#include "control/inject/sidecar.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/config/wording.h"
#include "control/inject/drain_hooks.h"
#include "control/inject/hand_over.h"
#include "control/inject/objects.h"
#include "control/inject/resources.h"

namespace outrider::inject {
namespace {

constexpr char kName[] = "outrider";
constexpr char kMounts[] = "/var/run/outrider/";

// /livez does not depend on the application, which starts only once the startup probe has passed.
// The control socket is in a volume that no other container mounts.
constexpr char kContainer[] = R"(
name: outrider
image:
restartPolicy: Always
args: [run]
env:
- {name: OUTRIDER_CONTROL, value: "unix:/var/run/outrider/control/socket"}
- {name: OUTRIDER_POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
ports:
- {name: outrider-admin, containerPort: 0, protocol: TCP}
volumeMounts:
startupProbe:
  httpGet: {path: /livez, port: 0}
  periodSeconds: 1
  failureThreshold: 60
readinessProbe:
  httpGet: {path: /readyz, port: 0}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /livez, port: 0}
  timeoutSeconds: 5
lifecycle:
  preStop:
    exec: {command: [outrider, ctl, drain, --wait]}
resources:
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
)";

// The cluster autoscaler will not evict a pod whose emptyDir is on disk.
constexpr char kControlVolume[] = "emptyDir: {medium: Memory, sizeLimit: 1Mi}";

// The CA is optional so that a pod starts without it; the sidecar tries again.
constexpr char kFleetVolume[] = R"(
projected:
  sources:
  - serviceAccountToken: {audience: outrider-controller, expirationSeconds: 3600, path: token}
  - configMap: {name: outrider-controller-ca, optional: true, items: [{key: ca.crt, path: ca.crt}]}
  - downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
)";

constexpr int64_t kImageUser = 65532;

// Restarting a sidecar that waits for its controller does not help, so it may wait for an hour.
constexpr int64_t kProbesForController = 3600;

constexpr auto kOurVolumes = std::to_array<absl::string_view>(
    {"outrider-control", "outrider-config", "outrider-tls", "outrider-outbound", "outrider-fleet"});

// Beginnings of the arguments that follow from the settings alone.
constexpr auto kOurArguments = std::to_array<absl::string_view>(
    {"--inbound", "--admin=", "--config=", "--tls-", "--allow-peer=", "--outbound", "--controller",
     "--labels-file=", "--set=drain."});

constexpr auto kScrapeAnnotations = std::to_array<const char*>(
    {"prometheus.io/scrape", "prometheus.io/port", "prometheus.io/path"});

bool IsOurVolume(const yaml::Node& volume) {
  return std::ranges::count(kOurVolumes, volume["name"].text) > 0;
}

bool IsSidecar(const yaml::Node& container) { return container["name"].text == kName; }

// Makes the sidecar's container, and adds its volumes to the pod's `spec`.
class Builder {
 public:
  Builder(const Injection& injection, yaml::Node& spec) : injection_(injection), spec_(spec) {}

  yaml::Node Build(const std::vector<std::string>& options,
                   const std::vector<HandedPort>& undeclared) {
    const InjectSettings& settings = injection_.settings;
    static const yaml::Node kTemplate = yaml::Node::Literal(kContainer);
    container_ = kTemplate;
    container_.Ensure("args").flow = false;
    Mount("control", yaml::Node::Literal(kControlVolume));
    AddInbound();
    AddOutbound();
    if (!settings.config_map.empty()) {
      const std::pair<std::string, std::string> parts = absl::StrSplit(settings.config_map, ':');
      Add("config", Mount("config", Source("configMap", "name", parts.first)) + parts.second);
    }
    if (!settings.controller.empty()) {
      const std::string folder = Mount("fleet", yaml::Node::Literal(kFleetVolume));
      Add("controller", settings.controller);
      Add("controller-tls-ca", folder + "ca.crt");
      Add("controller-tls-server-name", "outrider-controller");
      Add("controller-token", folder + "token");
      Add("labels-file", folder + "labels");
    }
    Add("admin", absl::StrCat(":", injection_.admin_port));
    for (const std::string& option : options) Add("set", option);

    container_.Items("ports")[0].Set("containerPort", yaml::Node::Number(injection_.admin_port));
    for (const HandedPort& port : undeclared) {
      container_.Ensure("ports").Append(
          yaml::Node::Literal(absl::StrCat("{containerPort: ", port.proxy, ", protocol: TCP}")));
    }
    return std::move(container_);
  }

 private:
  static yaml::Node Source(const char* kind, const char* field, const std::string& name) {
    yaml::Node source;
    source.Ensure(kind).Set(field, yaml::Node::String(name));
    return source;
  }

  void AddVerbatim(const char* flag, const std::string& value) {
    container_.Ensure("args").Append(yaml::Node::String(absl::StrCat("--", flag, "=", value)));
  }

  // The kubelet expands $(NAME) in an argument.
  void Add(const char* flag, const std::string& value) {
    AddVerbatim(flag, absl::StrReplaceAll(value, {{"$", "$$"}}));
  }

  // Adds a volume and mounts it. Returns its folder, with a final slash.
  std::string Mount(const std::string& purpose, const yaml::Node& source) {
    yaml::Node volume;
    volume.Set("name", yaml::Node::String("outrider-" + purpose));
    yaml::Node& mount = container_.Ensure("volumeMounts").Append(volume);
    mount.flow = true;
    mount.Set("mountPath", yaml::Node::String(kMounts + purpose));
    if (purpose != "control") mount.Set("readOnly", yaml::Node::Literal("true"));
    volume.children.all().push_back(*source.children.begin());
    spec_.Ensure("volumes").Append(std::move(volume));
    return kMounts + purpose + "/";
  }

  void AddInbound() {
    const InjectSettings& settings = injection_.settings;
    const bool tls = !settings.tls_secret.empty() && !injection_.ports.empty();
    // Applications trust 127.0.0.1, and a remote client must not gain that trust unasked.
    const char* host = settings.loopback ? "127.0.0.1" : "[$(OUTRIDER_POD_IP)]";
    for (const HandedPort& port : injection_.ports) {
      AddVerbatim(tls ? "inbound-tls" : "inbound",
                  absl::StrCat(port.name, "=:", port.proxy, "=", port.scheme, "://", host, ":",
                               port.application));
    }
    if (!tls) return;
    const std::string folder = Mount("tls", Source("secret", "secretName", settings.tls_secret));
    Add("tls-cert", folder + "tls.crt");
    Add("tls-key", folder + "tls.key");
    if (settings.mutual_tls) Add("tls-client-ca", folder + "ca.crt");
    for (const std::string& peer : settings.allowed_peers) Add("allow-peer", peer);
  }

  void AddOutbound() {
    const InjectSettings& settings = injection_.settings;
    for (const std::string& outbound : settings.outbound) Add("outbound", outbound);
    if (settings.outbound_secret.empty()) return;
    const std::string folder =
        Mount("outbound", Source("secret", "secretName", settings.outbound_secret));
    Add("outbound-ca", folder + "ca.crt");
    Add("outbound-cert", folder + "tls.crt");
    Add("outbound-key", folder + "tls.key");
  }

  const Injection& injection_;
  yaml::Node& spec_;
  yaml::Node container_;
};

// Adds to `list` those of the former container's items that the user added.
void KeepAdditions(const yaml::Node& former, yaml::Node& list) {
  const yaml::Node ours = list;
  for (const yaml::Node& item : former[list.key].children) {
    const auto is_replaced_by = [&](const yaml::Node& other) {
      if (list.key == "env") return item["name"] == other["name"];
      // Up to its value, an argument is --set=NAME=.
      return item == other ||
             (absl::StartsWith(item.text, "--set=") &&
              absl::StartsWith(other.text, item.text.substr(0, item.text.rfind('=') + 1)));
    };
    const auto begins = [&](absl::string_view start) { return absl::StartsWith(item.text, start); };
    if (!IsOurVolume(item) && std::ranges::none_of(kOurArguments, begins) &&
        std::ranges::none_of(ours.children, is_replaced_by)) {
      list.Append(item);
    }
  }
}

void KeepChanges(const yaml::Node& former, yaml::Node& container) {
  for (const yaml::Node& field : former.children) {
    if (field.key == "args" || field.key == "env" || field.key == "volumeMounts") {
      KeepAdditions(former, container.Ensure(field.key));
    } else if (field.key != "ports" && !field.is_null()) {
      container.Set(field.key, field);
    }
  }
}

void NoteDroppedArguments(const yaml::Node& former, const yaml::Node& container, Notes& notes) {
  std::vector<std::string> dropped;
  for (const yaml::Node& argument : former["args"].children) {
    if (std::ranges::count(container["args"].children, argument.text, &yaml::Node::text) == 0) {
      dropped.push_back(argument.text);
    }
  }
  if (!dropped.empty()) notes.push_back("the sidecar no longer has " + absl::StrJoin(dropped, " "));
}

// A sidecar carries no call until its controller has answered, so the application should start only
// then, which a startup probe on /readyz ensures. That is impossible if the proxy has inbound
// ports, because /readyz then waits for the application.
void FitProbes(const Injection& injection, yaml::Node& container) {
  for (const char* probe : kProbes) {
    yaml::Node* get = container.Ensure(probe).Find("httpGet");
    if (get != nullptr) get->Set("port", yaml::Node::Number(injection.admin_port));
  }
  yaml::Node& startup = container.Ensure("startupProbe");
  const bool awaits_controller = !injection.settings.controller.empty() && !injection.HasDrain();
  if (startup["httpGet"]["path"].text != (awaits_controller ? "/livez" : "/readyz")) return;
  startup.Ensure("httpGet").Set("path",
                                yaml::Node::String(awaits_controller ? "/readyz" : "/livez"));
  if (awaits_controller) startup.Set("failureThreshold", yaml::Node::Number(kProbesForController));
}

absl::Status CheckPod(const yaml::Node& spec) {
  if (spec["hostNetwork"].is_true()) {
    return config::Invalid(
        "with hostNetwork, clients reach the application's port on the node, so no "
        "port can be handed over; to skip it, annotate it ",
        kOptOutAnnotation, ": \"false\"");
  }
  if (spec["os"]["name"].text == "windows" ||
      spec["nodeSelector"]["kubernetes.io/os"].text == "windows") {
    return config::Invalid("the sidecar runs only on Linux; to skip it, annotate it ",
                           kOptOutAnnotation, ": \"false\"");
  }
  if (std::ranges::any_of(spec["containers"].children, IsSidecar) ||
      std::ranges::any_of(spec["initContainers"].children, IsSidecar)) {
    return config::Invalid(
        "it has a container called outrider that inject did not add; rename that");
  }
  const auto volume = std::ranges::find_if(spec["volumes"].children, IsOurVolume);
  if (volume == spec["volumes"].children.end()) return absl::OkStatus();
  return config::Invalid("the sidecar needs the name of its volume ",
                         config::Quoted((*volume)["name"].text), "; rename that");
}

// Adds the prometheus.io annotations. They can name only one port, so an application's own stay.
void AddScraping(Injection& injection, yaml::Node& pod, Notes& notes) {
  const auto is_prometheus = [](const yaml::Node& annotation) {
    return absl::StartsWith(annotation.key, "prometheus.io/");
  };
  if (std::ranges::any_of(pod["metadata"]["annotations"].children, is_prometheus)) {
    notes.push_back(
        "its prometheus.io annotations stay; scrape the proxy at the port outrider-admin");
    return;
  }
  Annotate(pod, kScrapeAnnotations[0], yaml::Node::String("true"));
  Annotate(pod, kScrapeAnnotations[1], yaml::Node::String(std::to_string(injection.admin_port)));
  Annotate(pod, kScrapeAnnotations[2], yaml::Node::String("/metrics"));
  injection.undo.Set("scrape", yaml::Node::Literal("true"));
}

}  // namespace

absl::Status AddSidecar(Workload& workload, const std::string& image, const yaml::Node& former,
                        Notes& notes) {
  Injection& injection = *workload.after;
  yaml::Node& pod = *workload.pod;
  if (absl::Status status = CheckPod(pod["spec"]); !status.ok()) return status;
  const absl::StatusOr<std::vector<std::string>> options = AddDrain(workload, notes);
  if (!options.ok()) return options.status();
  const std::vector<HandedPort> undeclared = HandOverPorts(injection, pod);
  AddScraping(injection, pod, notes);
  injection.Write(pod);

  yaml::Node& spec = pod.Ensure("spec");
  yaml::Node container = Builder(injection, spec).Build(*options, undeclared);
  KeepChanges(former, container);
  NoteDroppedArguments(former, container, notes);
  FitResources(spec, container);
  FitProbes(injection, container);
  container.Set("image", yaml::Node::String(image));
  if (spec["securityContext"]["runAsUser"].number(-1) == 0 &&
      container["securityContext"]["runAsNonRoot"].is_true() &&
      container["securityContext"]["runAsUser"].is_null()) {
    container.Ensure("securityContext").Set("runAsUser", yaml::Node::Number(kImageUser));
  }
  container.begin = former.begin;
  container.end = former.end;
  // First, so that other init containers can call out through it, and other sidecars stop before.
  yaml::Node& init = spec.Ensure("initContainers");
  init.Append(std::move(container));
  std::rotate(init.children.begin(), init.children.end() - 1, init.children.end());
  if (spec["shareProcessNamespace"].is_true() || spec["hostPID"].is_true()) {
    notes.push_back(
        "warning: its containers see each other's processes, so one that runs as root "
        "or as the sidecar's user can reach the control socket");
  }
  return absl::OkStatus();
}

yaml::Node RemoveSidecar(const Injection& injection, yaml::Node& pod) {
  Injection::Erase(pod);
  const yaml::Node& scraped = pod["metadata"]["annotations"][kScrapeAnnotations[1]];
  if (!injection.undo["scrape"].is_null() && scraped.number() == injection.admin_port) {
    for (const char* name : kScrapeAnnotations) Annotate(pod, name, {});
  }
  TakeBackPorts(injection, pod);
  RemoveDrain(injection, pod);
  yaml::Node& spec = pod.Ensure("spec");
  yaml::Node container;
  for (const yaml::Node& init : spec.Items("initContainers")) {
    if (IsSidecar(init)) container = init;
  }
  if (yaml::Node* list = spec.Find("initContainers"))
    std::erase_if(list->children.all(), IsSidecar);
  if (yaml::Node* list = spec.Find("volumes")) std::erase_if(list->children.all(), IsOurVolume);
  spec.EraseIfEmpty("initContainers");
  spec.EraseIfEmpty("volumes");
  return container;
}

}  // namespace outrider::inject
