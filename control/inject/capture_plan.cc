#include "control/inject/capture_plan.h"

#include <set>

#include "control/config/wording.h"
#include "control/inject/objects.h"

namespace outrider::inject {
namespace {

template <typename List>
absl::Status ReadSkips(const yaml::Node& annotation,
                       absl::StatusOr<List> (*parse)(absl::string_view), List& list) {
  const absl::StatusOr<List> parsed = parse(annotation.text);
  if (parsed.ok()) list = *parsed;
  return config::About("the annotation " + annotation.key, parsed.status());
}

// The first number from `wanted` on that is not `used`. It then is.
int64_t Claim(int64_t wanted, std::set<int64_t>& used) {
  while (!used.insert(wanted).second) ++wanted;
  return wanted;
}

}  // namespace

absl::StatusOr<PodPlan> PlanCapture(const yaml::Node& pod) {
  PodPlan plan;
  capture::Plan& capture = plan.capture;
  const yaml::Node& annotations = pod["metadata"]["annotations"];
  absl::Status status =
      ReadSkips(annotations[kSkipAnnotations[0]], capture::ParsePorts, capture.skip_inbound_ports);
  status.Update(ReadSkips(annotations[kSkipAnnotations[1]], capture::ParsePorts,
                          capture.skip_outbound_ports));
  status.Update(ReadSkips(annotations[kSkipAnnotations[2]], capture::ParseNetworks,
                          capture.skip_outbound_networks));
  if (!status.ok()) return status;
  if (capture.skip_inbound_ports.size() == capture::Plan::kMaxItems) {
    return config::Invalid("the annotation ", kSkipAnnotations[0], " may have at most ",
                           capture::Plan::kMaxItems - 1, " items");
  }

  std::set<int64_t> ports;
  std::set<int64_t> users = {pod["spec"]["securityContext"]["runAsUser"].number()};
  for (const char* list : kContainerLists) {
    for (const yaml::Node& container : pod["spec"][list].children) {
      users.insert(container["securityContext"]["runAsUser"].number());
      for (const yaml::Node& port : container["ports"].children) {
        ports.insert(port["containerPort"].number());
      }
      for (const char* probe : kProbes) {
        for (const yaml::Node& handler : container[probe].children) {
          ports.insert(handler["port"].number());
        }
      }
    }
  }
  capture.user = Claim(capture.user, users);
  for (uint16_t* port : {&plan.admin_port, &capture.ports.outbound, &capture.ports.inbound}) {
    const int64_t number = Claim(*port, ports);
    if (number > kLastPort) return config::Invalid("it leaves no port for the sidecar");
    *port = number;
  }
  capture.skip_inbound_ports.push_back({plan.admin_port, plan.admin_port});
  return plan;
}

}  // namespace outrider::inject
