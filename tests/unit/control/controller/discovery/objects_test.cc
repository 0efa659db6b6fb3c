#include "control/controller/discovery/objects.h"

#include <gmock/gmock.h>

namespace outrider::controller::discovery {
namespace {

kube::Json Parsed(const char* text) { return kube::ParseJson(text).value(); }

TEST(ObjectsTest, APortsProtocolIsItsAppProtocolOrElseItsName) {
  const Service service = Service::Read(Parsed(R"({"spec": {"ports": [
      {"port": 1, "name": "grpc-api"}, {"port": 2, "name": "http", "appProtocol": "HTTPS"},
      {"port": 3, "appProtocol": "kubernetes.io/h2c"}, {"port": 4, "name": "httpish"},
      {"port": 5, "name": "http", "protocol": "UDP"}]}})"));
  EXPECT_THAT(service.ports,
              testing::ElementsAre(Port{"grpc-api", 1, Protocol::kHttp},
                                   Port{"http", 2, Protocol::kOpaque}, Port{"", 3, Protocol::kHttp},
                                   Port{"httpish", 4, Protocol::kUndeclared}));
}

TEST(ObjectsTest, APodThatHasFinishedOrSharesItsNodesNetworkHasNoAddress) {
  kube::Json pod = Parsed(R"({"status": {"podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}]}})");
  EXPECT_EQ(Pod::Read(pod).ips.size(), 2);
  kube::Json finished = pod;
  finished["status"]["phase"] = "Succeeded";
  EXPECT_TRUE(Pod::Read(finished).ips.empty());
  pod["spec"]["hostNetwork"] = true;
  EXPECT_TRUE(Pod::Read(pod).ips.empty());
}

TEST(ObjectsTest, APodWhosePlanCannotBeReadIsStillMeshed) {
  const auto pod = Parsed(R"({"metadata": {"annotations": {"outrider.internal/capture": "?"}}})");
  EXPECT_TRUE(Pod::Read(pod).Captures(80));
}

TEST(ObjectsTest, APodIsUncapturedUntilItsSidecarRunsAgain) {
  kube::Json pod = Parsed(R"({"metadata": {"annotations": {"outrider.internal/capture": ""}},
      "status": {"initContainerStatuses": [{"name": "outrider", "state": {"waiting": {}},
                                            "lastState": {"terminated": {"exitCode": 78}}}]}})");
  EXPECT_TRUE(Pod::Read(pod).is_uncaptured);
  pod["status"]["initContainerStatuses"][0]["state"] = Parsed(R"({"running": {}})");
  EXPECT_FALSE(Pod::Read(pod).is_uncaptured);
}

}  // namespace
}  // namespace outrider::controller::discovery
