#include "k8s/advice.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace outrider {
namespace {

std::string ListOf(const std::vector<Candidate>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* text, const Candidate& port) {
    absl::StrAppend(text, port.number, port.names.empty() ? "" : " (" + port.names[0] + ")");
  });
}

}  // namespace

void ExplainNoSidecar(const std::vector<Candidate>& candidates, const InjectSettings& settings,
                      Notes& notes) {
  notes.push_back(
      candidates.empty()
          ? "warning: left alone, because it declares no TCP port; pass --port NUMBER for one "
            "that it serves, or --outbound for calls that it makes"
          : absl::StrCat("warning: left alone, because none of its ports is known to be HTTP: ",
                         ListOf(candidates), "; pass --port NAME[=h2c] for those that are",
                         settings.outbound.empty() ? "" : ", or inject it alone for --outbound"));
}

void SummarizePorts(const Injection& injection, std::vector<Candidate> candidates, Notes& notes) {
  for (const HandedPort& port : injection.ports) {
    notes.push_back(absl::StrCat(
        "the proxy takes ", injection.settings.tls_secret.empty() ? "" : "TLS on ", "port ",
        port.proxy, " for ", port.application, " (", port.name, ", ", port.scheme, ")"));
  }
  std::erase_if(candidates, [&](const Candidate& port) {
    return injection.Find(&HandedPort::application, port.number) != nullptr;
  });
  if (!candidates.empty()) notes.push_back("these ports are left alone: " + ListOf(candidates));
}

void WarnOfSharedLabels(const Workload& workload, const std::vector<Candidate>& candidates,
                        const std::vector<Workload>& workloads, const std::vector<Yaml*>& objects,
                        Notes& notes) {
  std::vector<Candidate> doubtful = candidates;
  std::erase_if(doubtful, [&](const Candidate& port) {
    return !port.only_a_service_says || workload.InFrontOf(port.number) == port.number;
  });
  const auto is_shared = [&](const Yaml* service) {
    return workload.IsSelectedBy(*service) &&
           std::ranges::any_of(workloads, [&](const Workload& other) {
             return &other != &workload && other.IsSelectedBy(*service);
           });
  };
  if (doubtful.empty() || std::ranges::none_of(objects, is_shared)) return;
  notes.push_back(absl::StrCat(
      "warning: it does not declare port ", ListOf(doubtful),
      ", and shares its Service with another workload. If it does not listen there, its pods "
      "will never be ready with the sidecar; then annotate it ",
      kOptOutAnnotation, ": \"false\""));
}

void WarnOfUnseen(const Workload& workload, const std::vector<Yaml*>& objects, Notes& notes) {
  const bool removes = !workload.after;
  const Injection& injection = removes ? *workload.before : *workload.after;
  if (injection.ports.empty()) return;
  const std::string moves =
      absl::StrJoin(injection.ports, ", ", [removes](std::string* text, const HandedPort& port) {
        absl::StrAppend(text, removes ? port.proxy : port.application, " to ",
                        removes ? port.application : port.proxy);
      });
  const bool has_service = std::ranges::any_of(
      objects, [&](const Yaml* object) { return workload.IsSelectedBy(*object); });
  notes.push_back(absl::StrCat(
      "warning: ", has_service ? "" : "no Service in the input selects it; ",
      "any Service or NetworkPolicy outside the input, and a load balancer's health-check port, "
      "must follow if it goes by number: ",
      moves,
      removes ? ""
              : absl::StrCat(". A NetworkPolicy must also admit Prometheus to ",
                             injection.admin_port)));
}

void AdviseOnFollower(const Yaml& was, const Yaml& now, const std::vector<Workload>& workloads,
                      bool removes, Notes& notes) {
  const auto is_behind = [&](const Workload& workload) {
    return workload.HasPortsHandedOver() && workload.IsSelectedBy(now);
  };
  if (now["spec"]["clusterIP"].text == "None" && std::ranges::any_of(workloads, is_behind)) {
    notes.push_back(
        "warning: it is headless, so its clients reach the proxy only if they dial the "
        "proxy's port");
  }
  if (was == now) return;
  if (IsKind(now, "v1", "Service")) {
    notes.push_back(absl::StrCat(
        "warning: its targetPort is a number, so a live workload needs two steps: apply the "
        "output of --first-step, ",
        removes ? "which moves only the Service" : "wait for the rollout to finish",
        ", then apply the output without that flag"));
  } else if (removes) {
    notes.push_back(
        "warning: it no longer admits the proxy's ports; apply it once no pod that it "
        "covers has the sidecar");
  }
}

}  // namespace outrider
