#include "control/inject/port_choice.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "control/config/wording.h"

namespace outrider::inject {
namespace {

// The scheme that a port's `appProtocol` or name implies, or an empty string if it is not HTTP. A
// name is read by Istio's convention, PROTOCOL[-SUFFIX].
std::string SchemeOf(absl::string_view word) {
  const std::string lower = absl::AsciiStrToLower(absl::StripPrefix(word, "kubernetes.io/"));
  const std::string protocol = lower.substr(0, lower.find('-'));
  if (absl::StartsWith(lower, "grpc-web")) return "http";
  if (protocol == "http" || protocol == "ws" || protocol == "websocket") return "http";
  return protocol == "h2c" || protocol == "http2" || protocol == "grpc" ? "h2c" : "";
}

// What the manifests say of one port.
struct Evidence {
  void AddName(const std::string& name) {
    if (name.empty()) return;
    names.push_back(name);
    // Scrapes should not count as requests, nor stop when a drain begins.
    if (!SchemeOf(name).empty() && !absl::StrContains(name, "metrics"))
      by_name.insert(SchemeOf(name));
  }

  std::string Scheme() const {
    const std::set<std::string>& schemes = stated.empty() ? by_name : stated;
    return schemes.size() == 1 ? *schemes.begin() : "";
  }

  std::vector<std::string> names;
  std::set<std::string> by_name;
  std::set<std::string> stated;  // It outweighs the names. An empty scheme is not HTTP.
};

}  // namespace

absl::StatusOr<PortRequest> PortRequest::Parse(absl::string_view text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  PortRequest request = {absl::AsciiStrToLower(parts.first), SchemeOf(parts.second)};
  if (request.name.empty() || (request.scheme.empty() && absl::StrContains(text, '='))) {
    return config::Invalid(
        "--port: expected a port's name or number, alone or with =http or =h2c, not ",
        config::Quoted(text));
  }
  return request;
}

std::vector<Candidate> CandidatesOf(const Workload& workload) {
  const yaml::Node& pod = *workload.pod;
  std::map<int64_t, Evidence> ports;
  for (const yaml::Node& container : pod["spec"]["containers"].children) {
    for (const yaml::Node& port : container["ports"].children) {
      if (IsTcp(port)) ports[port["containerPort"].number()].AddName(port["name"].text);
    }
    for (const char* probe : kProbes) {
      const yaml::Node& get = container[probe]["httpGet"];
      if (get["scheme"].text == "HTTPS") ports[NumberOf(get["port"], pod)].stated.insert("");
    }
  }
  for (const Workload::Service& service : workload.services) {
    for (const yaml::Node& port : (*service.object)["spec"]["ports"].children) {
      const int64_t number = workload.Behind(NumberOf(TargetOf(port), pod));
      // A worker may have the labels of its web server, and would never be ready with that port.
      if (!IsTcp(port) || (!service.is_its_own && !workload.ports.contains(number))) continue;
      Evidence& evidence = ports[number];
      evidence.AddName(port["name"].text);
      if (!port["appProtocol"].text.empty())
        evidence.stated.insert(SchemeOf(port["appProtocol"].text));
    }
  }
  std::vector<Candidate> candidates;
  for (const auto& [number, evidence] : ports) {
    if (number > 0) candidates.push_back({number, evidence.names, evidence.Scheme()});
  }
  return candidates;
}

std::vector<HandedPort> ChoosePorts(const Workload& workload,
                                    const std::vector<Candidate>& candidates, bool is_alone,
                                    std::vector<PortRequest>& requests) {
  std::vector<HandedPort> ports;
  const auto take = [&ports](const Candidate& port, const std::string& scheme) {
    if (std::ranges::count(ports, port.number, &HandedPort::application) > 0) return;
    const bool has_name =
        !port.names.empty() && std::ranges::count(ports, port.names[0], &HandedPort::name) == 0;
    ports.push_back({has_name ? port.names[0] : absl::StrCat("port-", port.number),
                     scheme.empty() ? "http" : scheme, port.number});
  };
  for (PortRequest& request : requests) {
    const int64_t number = yaml::Node::String(request.name).number();
    const int64_t named = NumberOf(yaml::Node::String(request.name), *workload.pod);
    const auto port = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return named > 0 ? candidate.number == named
                       : std::ranges::count(candidate.names, request.name) > 0;
    });
    if (port != candidates.end()) {
      take(*port, request.scheme.empty() ? port->scheme : request.scheme);
    } else if (is_alone && number > 0 && number <= kLastPort) {
      take({number}, request.scheme);
    } else {
      continue;
    }
    request.found = true;
  }
  if (ports.empty() && workload.before) return workload.before->ports;
  for (const Candidate& port : candidates) {
    if (requests.empty() && !port.scheme.empty()) take(port, port.scheme);
  }
  return ports;
}

}  // namespace outrider::inject
