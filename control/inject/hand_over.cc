#include "control/inject/hand_over.h"

#include <algorithm>
#include <string>
#include <utility>

#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

// Renames a port wherever the container's probes and hooks refer to it.
void RenameReferences(const std::string& from, const std::string& to, yaml::Node& container) {
  const auto rename = [&](yaml::Node* holder) {
    for (const char* handler : {"httpGet", "tcpSocket"}) {
      yaml::Node* call = holder != nullptr ? holder->Find(handler) : nullptr;
      if (call != nullptr && (*call)["port"].text == from)
        call->Set("port", yaml::Node::String(to));
    }
  };
  if (from.empty() || to.empty()) return;
  for (const char* probe : kProbes) rename(container.Find(probe));
  if (yaml::Node* hooks = container.Find("lifecycle")) {
    for (yaml::Node& hook : hooks->children) rename(&hook);
  }
}

}  // namespace

std::vector<HandedPort> HandOverPorts(const Injection& injection, yaml::Node& pod) {
  std::vector<HandedPort> undeclared;
  for (const HandedPort& port : injection.ports) {
    bool is_declared = false;
    for (yaml::Node& container : pod.Ensure("spec").Items("containers")) {
      yaml::Node direct;
      for (yaml::Node& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.application ||
            (declared["name"].text.empty() && declared["hostPort"].number() == 0)) {
          continue;
        }
        RenameReferences(declared["name"].text, port.DirectName(), container);
        is_declared = true;
        declared.Set("containerPort", yaml::Node::Number(port.proxy));
        direct.flow = declared.flow;
        direct.Set("name", yaml::Node::String(port.DirectName()));
        direct.Set("containerPort", yaml::Node::Number(port.application));
        if (!declared["protocol"].is_null()) direct.Set("protocol", declared["protocol"]);
      }
      if (!direct.is_null()) container.Ensure("ports").Append(std::move(direct));
    }
    if (!is_declared) undeclared.push_back(port);
  }
  return undeclared;
}

void TakeBackPorts(const Injection& injection, yaml::Node& pod) {
  for (const HandedPort& port : injection.ports) {
    const std::string direct_name = port.DirectName();
    for (yaml::Node& container : pod.Ensure("spec").Items("containers")) {
      const auto is_direct = [&](const yaml::Node& declared) {
        return declared["name"].text == direct_name;
      };
      if (std::ranges::none_of(container.Items("ports"), is_direct)) continue;
      std::erase_if(container.Ensure("ports").children.all(), is_direct);
      for (yaml::Node& declared : container.Items("ports")) {
        if (!IsTcp(declared) || declared["containerPort"].number() != port.proxy) continue;
        declared.Set("containerPort", yaml::Node::Number(port.application));
        RenameReferences(direct_name, declared["name"].text, container);
      }
    }
  }
}

}  // namespace outrider::inject
