#include "control/inject/advice.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/config/wording.h"

namespace outrider::inject {
namespace {

std::string ListOf(const std::vector<Candidate>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* text, const Candidate& port) {
    absl::StrAppend(text, port.number, port.names.empty() ? "" : " (" + port.names[0] + ")");
  });
}

}  // namespace

absl::Status RefuseOrWarn(bool refuses, const std::string& fault, Notes& notes) {
  if (refuses) return config::Invalid(fault);
  notes.push_back("warning: " + fault);
  return absl::OkStatus();
}

void ExplainNoSidecar(const std::vector<Candidate>& candidates, const InjectSettings& settings,
                      Notes& notes) {
  notes.push_back(
      candidates.empty()
          ? "warning: left alone, because it declares no TCP port; if it serves one, declare "
            "that, or inject it alone with --port NUMBER; --outbound is for calls that it makes"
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

void WarnOfUnseen(const Workload& workload, Notes& notes) {
  std::vector<std::string> moves;
  for (const HandedPort& port : PortsIn(workload.before)) {
    const int64_t number = workload.InFrontOf(port.application);
    if (number != port.proxy) moves.push_back(absl::StrCat(port.proxy, " to ", number));
  }
  for (const HandedPort& port : PortsIn(workload.after)) {
    if (workload.HandedBefore(port.application) != nullptr) continue;
    moves.push_back(absl::StrCat(port.application, " to ", port.proxy));
  }
  if (moves.empty()) return;
  notes.push_back(absl::StrCat(
      "warning: ", workload.services.empty() ? "no Service in the input selects it; " : "",
      "any Service or NetworkPolicy outside the input, and a load balancer's health-check port, "
      "must follow if it goes by number: ",
      absl::StrJoin(moves, ", "),
      workload.before ? ""
                      : absl::StrCat(". A NetworkPolicy must also admit Prometheus to ",
                                     workload.after->admin_port)));
}

}  // namespace outrider::inject
