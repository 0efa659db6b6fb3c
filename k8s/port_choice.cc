#include "k8s/port_choice.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "control/config/wording.h"

namespace outrider {
namespace {

constexpr int64_t kFirstProxyPort = 7680;
constexpr int64_t kFirstAdminPort = 7690;
constexpr int64_t kLastPort = 65535;

// For a port's name, as in Istio's convention PROTOCOL[-SUFFIX], or for an `appProtocol`.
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

// 0 for a name that the pod does not have.
int64_t NumberOf(const Yaml& reference, const Yaml& pod) {
  for (const Yaml& container : pod["spec"]["containers"].children) {
    for (const Yaml& port : container["ports"].children) {
      if (!reference.is_null() && port["name"] == reference) return port["containerPort"].number();
    }
  }
  return reference.number();
}

// Declared, probed or called by a hook.
void CollectNumbers(const Yaml& value, std::set<int64_t>& numbers) {
  if (value.key == "containerPort" || value.key == "port") numbers.insert(value.number());
  for (const Yaml& child : value.children) CollectNumbers(child, numbers);
}

}  // namespace

absl::StatusOr<PortRequest> PortRequest::Parse(absl::string_view text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  PortRequest request = {absl::AsciiStrToLower(parts.first), SchemeOf(parts.second)};
  if (request.name.empty() || (request.scheme.empty() && absl::StrContains(text, '='))) {
    return Invalid("--port: expected a port's name or number, alone or with =http or =h2c, not ",
                   Quoted(text));
  }
  return request;
}

std::vector<Candidate> CandidatesOf(const Workload& workload, const std::vector<Yaml*>& objects) {
  const Yaml& pod = *workload.pod;
  std::map<int64_t, Evidence> ports;
  for (const Yaml& container : pod["spec"]["containers"].children) {
    for (const Yaml& port : container["ports"].children) {
      if (IsTcp(port)) ports[port["containerPort"].number()].AddName(port["name"].text);
    }
    for (const char* probe : {"startupProbe", "readinessProbe", "livenessProbe"}) {
      const Yaml& get = container[probe]["httpGet"];
      if (get["scheme"].text == "HTTPS") ports[NumberOf(get["port"], pod)].stated.insert("");
    }
  }
  // A chart's migration or test often has the labels of the Service, and none of its ports.
  const std::string& restart = pod["spec"]["restartPolicy"].text;
  const bool is_job = absl::EndsWith((*workload.object)["kind"].text, "Job") ||
                      restart == "Never" || restart == "OnFailure";
  for (const Yaml* service : objects) {
    if (!workload.IsSelectedBy(*service)) continue;
    for (const Yaml& port : (*service)["spec"]["ports"].children) {
      const int64_t number = workload.Behind(NumberOf(TargetOf(port), pod));
      if (!IsTcp(port) || (is_job && !ports.contains(number))) continue;
      Evidence& evidence = ports[number];
      evidence.AddName(port["name"].text);
      if (!port["appProtocol"].is_null())
        evidence.stated.insert(SchemeOf(port["appProtocol"].text));
    }
  }
  std::set<int64_t> own;
  CollectNumbers(pod["spec"]["containers"], own);
  std::vector<Candidate> candidates;
  for (const auto& [number, evidence] : ports) {
    if (number > 0)
      candidates.push_back({number, evidence.names, evidence.Scheme(), !own.contains(number)});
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
    const int64_t number = Yaml::String(request.name).number();
    const int64_t named = NumberOf(Yaml::String(request.name), *workload.pod);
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

absl::Status NumberPorts(Workload& workload, const std::vector<Candidate>& candidates) {
  Injection& injection = *workload.after;
  std::set<int64_t> used;
  CollectNumbers((*workload.pod)["spec"]["containers"], used);
  CollectNumbers((*workload.pod)["spec"]["initContainers"], used);
  for (const Candidate& port : candidates) used.insert(port.number);
  for (const HandedPort& port : injection.ports) used.insert(port.application);
  const std::set<int64_t> applications = used;
  for (const std::string& outbound : injection.settings.outbound) {
    const absl::string_view port = absl::StripPrefix(outbound, "tcp:");
    const int64_t number = Yaml::String(port.substr(0, port.find('='))).number(-1);
    if (applications.contains(number)) {
      return Invalid("--outbound ", Quoted(outbound), ": the pod already uses port ", number,
                     "; choose another");
    }
    used.insert(number);
  }
  const auto keep = [&used](int64_t number) { return used.insert(number).second ? number : 0; };
  const auto next_from = [&used](int64_t number) {
    while (!used.insert(number).second) ++number;
    return number;
  };
  for (HandedPort& port : injection.ports) {
    const HandedPort* old = workload.before
                                ? workload.before->Find(&HandedPort::application, port.application)
                                : nullptr;
    port.proxy = old != nullptr ? keep(old->proxy) : 0;
  }
  if (workload.before) {
    injection.admin_port = keep(workload.before->admin_port);
    // While the old pods run, their numbers must not come to mean another port.
    for (const HandedPort& old : workload.before->ports) used.insert(old.proxy);
  }
  if (injection.admin_port == 0) injection.admin_port = next_from(kFirstAdminPort);
  for (HandedPort& port : injection.ports) {
    if (port.proxy == 0) port.proxy = next_from(kFirstProxyPort);
  }
  return absl::OkStatus();
}

}  // namespace outrider
