#include "control/controller/discovery/coverage.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tests/unit/control/controller/discovery/samples.h"

namespace outrider::controller::discovery {
namespace {

std::vector<std::string> Spelled(const Coverage& coverage) {
  std::vector<std::string> all;
  for (const Network& network : coverage.Networks()) all.push_back(network.ToString());
  return all;
}

TEST(CoverageTest, HoldsOnlyTheRangesOfServicesAndOfMeshedPods) {
  Coverage coverage;
  Pod unmeshed = MeshedPod("p", "10.5.0.1");
  unmeshed.plan.reset();
  EXPECT_FALSE(coverage.Add(unmeshed));
  EXPECT_TRUE(coverage.Add(MeshedPod("p", "10.0.0.1")));
  EXPECT_FALSE(coverage.Add(MeshedPod("p", "10.0.0.2")));
  EXPECT_TRUE(coverage.Add(MeshedPod("p", "10.0.1.1")));
  EXPECT_TRUE(coverage.Add(WebService()));
  EXPECT_THAT(Spelled(coverage), testing::ElementsAre("10.96.0.0/12", "10.0.0.0/23"));

  const ServiceCidr declared = {{*Network::Parse("10.96.0.0/20")}};
  coverage.Put({"", "kubernetes"}, &declared);
  EXPECT_FALSE(coverage.Add(WebService()));
  EXPECT_THAT(Spelled(coverage), testing::ElementsAre("10.96.0.0/20", "10.0.0.0/23"));
}

TEST(CoverageTest, ScatteredPodsOfBothFamiliesAreAllHeldWithinTheLimit) {
  std::mt19937 random(1);
  Coverage coverage;
  Pod all = MeshedPod("p", "10.0.0.1");
  for (int i = 0; i < 600; ++i) {
    Ip ip = IpOf(i % 3 == 0 ? "fd00::1" : "10.0.0.1");
    for (const int at : {1, 2}) ip.bytes[ip.is_v4() ? 12 + at : 5 + at] = random() % 256;
    all.ips.push_back(ip);
  }
  coverage.Add(all);
  const std::vector<Network> networks = coverage.Networks();
  EXPECT_LE(networks.size(), Coverage::kMaxPodNetworks);
  const auto holders = [&](const Ip& ip) {
    return std::ranges::count_if(networks, [&](const Network& n) { return n.Contains(ip); });
  };
  for (const Ip& ip : all.ips) EXPECT_EQ(holders(ip), 1) << ip.ToString();
  EXPECT_EQ(holders(IpOf("11.0.0.1")), 0);
}

}  // namespace
}  // namespace outrider::controller::discovery
