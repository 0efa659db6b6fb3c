#include "control/inject/hand_over.h"

#include <algorithm>
#include <string>
#include <utility>

#include "control/inject/objects.h"

namespace outrider {
namespace {

// In a container's probes and hooks.
void RenameReferences(const std::string& from, const std::string& to, Yaml& container) {
  const auto rename = [&](Yaml* holder) {
    for (const char* handler : {"httpGet", "tcpSocket"}) {
      Yaml* call = holder != nullptr ? holder->Find(handler) : nullptr;
      if (call != nullptr && (*call)["port"].text == from) call->Set("port", Yaml::String(to));
    }
  };
  if (from.empty() || to.empty()) return;
  for (const char* probe : kProbes) rename(container.Find(probe));
  if (Yaml* hooks = container.Find("lifecycle")) {
    for (Yaml& hook : hooks->children) rename(&hook);
  }
}

}  // namespace

std::vector<HandedPort> HandOverPorts(const Injection& injection, Yaml& pod) {
  std::vector<HandedPort> undeclared;
  for (const HandedPort& port : injection.ports) {
    bool is_declared = false;
    for (Yaml& container : pod.Ensure("spec").Items("containers")) {
      Yaml direct;
      for (Yaml& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.application ||
            (declared["name"].text.empty() && declared["hostPort"].number() == 0)) {
          continue;
        }
        RenameReferences(declared["name"].text, port.DirectName(), container);
        is_declared = true;
        declared.Set("containerPort", Yaml::Number(port.proxy));
        direct.flow = declared.flow;
        direct.Set("name", Yaml::String(port.DirectName()));
        direct.Set("containerPort", Yaml::Number(port.application));
        if (!declared["protocol"].is_null()) direct.Set("protocol", declared["protocol"]);
      }
      if (!direct.is_null()) container.Ensure("ports").Append(std::move(direct));
    }
    if (!is_declared) undeclared.push_back(port);
  }
  return undeclared;
}

void TakeBackPorts(const Injection& injection, Yaml& pod) {
  for (const HandedPort& port : injection.ports) {
    const std::string direct_name = port.DirectName();
    for (Yaml& container : pod.Ensure("spec").Items("containers")) {
      const auto is_direct = [&](const Yaml& declared) {
        return declared["name"].text == direct_name;
      };
      if (std::ranges::none_of(container.Items("ports"), is_direct)) continue;
      std::erase_if(container.Ensure("ports").children.all(), is_direct);
      for (Yaml& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.proxy) continue;
        declared.Set("containerPort", Yaml::Number(port.application));
        RenameReferences(direct_name, declared["name"].text, container);
      }
    }
  }
}

}  // namespace outrider
