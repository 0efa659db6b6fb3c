#include "control/inject/handlers.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "control/config/wording.h"
#include "control/inject/hook_script.h"
#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

using CallKind = KubeletCall::Kind;
using CallRole = KubeletCall::Role;

// Not under /var/run, where many pods mount a volume of their own.
constexpr char kHookMount[] = "{name: outrider-hook, mountPath: /outrider-hook, readOnly: true}";
constexpr char kAfterDrain[] = "/outrider-hook/after-drain";

// The kubelet sets a hook no limit but the grace period, at which it hangs up.
constexpr std::chrono::hours kHookPatience(24);

yaml::Node HttpGet(const std::string& path, int64_t port, const char* scheme = "HTTP") {
  yaml::Node get;
  get.Set("path", yaml::Node::String(path));
  get.Set("port", yaml::Node::Number(port));
  get.Set("scheme", yaml::Node::String(scheme));
  return get;
}

// `holder` is a probe or a hook.
void ReplaceHandler(const char* kind, yaml::Node handler, yaml::Node& holder) {
  for (const char* each : {"exec", "httpGet", "tcpSocket", "grpc", "sleep"}) holder.Erase(each);
  holder.Set(kind, std::move(handler));
}

// The kubelet looks a name up in the container's own ports. 0 if there is none.
uint16_t PortIn(const yaml::Node& container, const yaml::Node& reference) {
  int64_t number = reference.number();
  for (const yaml::Node& port : container["ports"].children) {
    if (!reference.text.empty() && port["name"].text == reference.text) {
      number = port["containerPort"].number();
    }
  }
  return std::in_range<uint16_t>(number) ? number : 0;
}

// Nothing if the kubelet would make no connection to the pod for it.
std::optional<KubeletCall> DeclaredCall(const yaml::Node& container, const yaml::Node& holder,
                                        CallRole role) {
  KubeletCall call = {.role = role, .timeout = kHookPatience};
  const yaml::Node* handler = &holder["httpGet"];
  if (!handler->is_null()) {
    call.kind = (*handler)["scheme"].text == "HTTPS" ? CallKind::kHttps : CallKind::kHttp;
    call.path = (*handler)["path"].text;
    for (const yaml::Node& header : (*handler)["httpHeaders"].children) {
      call.headers.emplace_back(header["name"].text, header["value"].text);
    }
  } else if (role == CallRole::kProbe) {
    call.kind = holder["grpc"].is_null() ? CallKind::kTcp : CallKind::kGrpc;
    handler = &holder[call.kind == CallKind::kTcp ? "tcpSocket" : "grpc"];
    call.path = (*handler)["service"].text;
  }
  if (role == CallRole::kProbe) {
    call.timeout = std::chrono::seconds(std::clamp<int64_t>(
        holder["timeoutSeconds"].number(), 1, std::chrono::seconds(kHookPatience).count()));
  }
  call.port = PortIn(container, (*handler)["port"]);
  if (call.port == 0 || !(*handler)["host"].text.empty()) return std::nullopt;
  return call;
}

void Declare(const KubeletCall& call, yaml::Node& holder) {
  yaml::Node handler;
  if (call.kind == CallKind::kNone) {
    handler.Set("seconds", yaml::Node::Number(call.timeout / std::chrono::seconds(1)));
    return ReplaceHandler("sleep", std::move(handler), holder);
  }
  if (call.kind == CallKind::kTcp || call.kind == CallKind::kGrpc) {
    handler.Set("port", yaml::Node::Number(call.port));
    if (!call.path.empty()) handler.Set("service", yaml::Node::String(call.path));
    return ReplaceHandler(call.kind == CallKind::kTcp ? "tcpSocket" : "grpc", std::move(handler),
                          holder);
  }
  handler = HttpGet(call.path, call.port, call.kind == CallKind::kHttps ? "HTTPS" : "HTTP");
  for (const auto& [name, value] : call.headers) {
    yaml::Node& header = handler.Ensure("httpHeaders").Append({});
    header.Set("name", yaml::Node::String(name));
    header.Set("value", yaml::Node::String(value));
  }
  ReplaceHandler("httpGet", std::move(handler), holder);
}

// Those that the container has. They are valid until an entry is added to it.
std::vector<yaml::Node*> ProbesAndHooksOf(yaml::Node& container) {
  std::vector<yaml::Node*> holders;
  for (const char* probe : kProbes) holders.push_back(container.Find(probe));
  if (yaml::Node* lifecycle = container.Find("lifecycle")) {
    for (const char* hook : {"postStart", "preStop"}) holders.push_back(lifecycle->Find(hook));
  }
  std::erase(holders, nullptr);
  return holders;
}

class Rerouter {
 public:
  Rerouter(const PodPlan& plan, KubeletCalls& calls, Notes& notes)
      : plan_(plan), calls_(calls), notes_(notes) {}

  void RerouteCaptured(bool spares_pre_stop, yaml::Node& container) {
    for (yaml::Node* holder : ProbesAndHooksOf(container)) {
      if (spares_pre_stop && holder->key == "preStop") continue;
      const CallRole role = holder->key.ends_with("Probe") ? CallRole::kProbe : CallRole::kHook;
      const std::optional<KubeletCall> call = DeclaredCall(container, *holder, role);
      if (call && plan_.capture.CapturesInbound(call->port)) Reroute(*call, container, *holder);
    }
  }

  absl::Status DelayStop(yaml::Node& container) {
    const std::string name = config::Quoted(container["name"].text);
    yaml::Node& hook = container.Ensure("lifecycle").Ensure("preStop");
    if (!hook["httpGet"]["host"].text.empty()) {
      return config::Invalid(
          "the preStop hook of container ", name,
          " has a host, so the node makes that call and it "
          "cannot wait for the drain; remove the host, or make the hook an exec");
    }
    if (const std::optional<std::chrono::seconds> sleep = SleepOf(hook)) {
      const Duration time = std::clamp<std::chrono::seconds>(*sleep, {}, kHookPatience);
      Reroute({.role = CallRole::kHookAfterDrain, .timeout = time}, container, hook);
    } else if (const auto call = DeclaredCall(container, hook, CallRole::kHookAfterDrain)) {
      Reroute(*call, container, hook);
    } else if (!hook["exec"]["command"].children.empty()) {
      WrapCommand(hook.Ensure("exec").Ensure("command").children.all(), container);
    } else {
      if (!hook.children.empty()) {
        notes_.push_back(absl::StrCat("the kubelet could not run the preStop hook of container ",
                                      name, ", so it now only waits for the drain"));
      }
      ReplaceHandler("httpGet", HttpGet("/drained", plan_.admin_port), hook);
    }
    return absl::OkStatus();
  }

 private:
  void Reroute(KubeletCall call, const yaml::Node& container, yaml::Node& holder) {
    call.name = container["name"].text + "/" + holder.key;
    ReplaceHandler("httpGet", HttpGet(calls_.PathOf(call), plan_.admin_port), holder);
    calls_.calls.push_back(std::move(call));
  }

  void WrapCommand(std::vector<yaml::Node>& command, yaml::Node& container) {
    command.insert(command.begin(), {yaml::Node::String(kAfterDrain),
                                     yaml::Node::String(std::to_string(plan_.admin_port))});
    if (HasNamed(container["volumeMounts"], kHookVolume)) return;
    container.Ensure("volumeMounts").Append(yaml::Node::Literal(kHookMount));
  }

  const PodPlan& plan_;
  KubeletCalls& calls_;
  Notes& notes_;
};

}  // namespace

absl::Status RerouteHandlers(const PodPlan& plan, bool drains, yaml::Node& spec,
                             KubeletCalls& calls, Notes& notes) {
  Rerouter rerouter(plan, calls, notes);
  absl::Status status;
  for (const absl::string_view list : kContainerLists) {
    for (yaml::Node& container : spec.Items(list)) {
      rerouter.RerouteCaptured(/*spares_pre_stop=*/drains, container);
      // Another native sidecar gets SIGTERM only after the application, but its hook runs at once.
      if (drains && (list == "containers" || !container["lifecycle"]["preStop"].is_null())) {
        status.Update(rerouter.DelayStop(container));
      }
    }
  }
  return status;
}

void RestoreHandlers(int64_t admin_port, const KubeletCalls& calls, yaml::Node& spec) {
  std::map<std::string, const KubeletCall*> by_path;
  for (const KubeletCall& call : calls.calls) by_path[calls.PathOf(call)] = &call;
  for (const char* list : kContainerLists) {
    for (yaml::Node& container : spec.Items(list)) {
      for (yaml::Node* holder : ProbesAndHooksOf(container)) {
        const auto call = by_path.find((*holder)["httpGet"]["path"].text);
        if (call != by_path.end()) Declare(*call->second, *holder);
        const std::vector<yaml::Node>& words = (*holder)["exec"]["command"].children.all();
        if (words.size() > 2 && words[0].text == kAfterDrain) {
          std::vector<yaml::Node>& command =
              holder->Ensure("exec").Ensure("command").children.all();
          command.erase(command.begin(), command.begin() + 2);
        }
      }
      if (OnlyAsksIfDrained(container["lifecycle"]["preStop"], admin_port)) {
        container.Ensure("lifecycle").Erase("preStop");
        container.EraseIfEmpty("lifecycle");
      }
    }
  }
}

}  // namespace outrider::inject
