#include "control/controller/discovery/repair_queue.h"

#include <gmock/gmock.h>

#include "tests/unit/control/controller/discovery/samples.h"

namespace outrider::controller::discovery {
namespace {

class RepairQueueTest : public testing::Test {
 protected:
  void AddUncaptured(const std::string& name, bool is_replaceable = true) {
    queue_.Apply(Putting(
        name,
        Pod{.uid = name, .node = "n1", .is_uncaptured = true, .is_replaceable = is_replaceable}));
  }

  void AddPlugin(const std::string& its_namespace, const std::string& node) {
    const auto pod = std::make_shared<const Pod>(Pod{.node = node, .is_ready_plugin = true});
    queue_.Apply({{{{its_namespace, node}, pod}}});
  }

  // Deletes them, and returns how many there were.
  size_t RoundAt(int second) {
    const std::vector<PodReference> round =
        queue_.NextRound(RepairQueue::Clock::time_point(std::chrono::seconds(second)));
    for (const PodReference& pod : round) queue_.Apply(Removing<Pod>(pod.key.second));
    return round.size();
  }

  RepairQueue queue_{"system"};
};

TEST_F(RepairQueueTest, APodGoesOnlyIfItWillBeReplacedAndItsNodesPluginIsReady) {
  AddUncaptured("owned");
  AddUncaptured("bare", /*is_replaceable=*/false);
  AddPlugin("system", "n2");
  AddPlugin("shop", "n1");
  EXPECT_EQ(RoundAt(1), 0);
  AddPlugin("system", "n1");
  EXPECT_EQ(RoundAt(2), 1);
  EXPECT_EQ(queue_.uncaptured(), 1);
}

TEST_F(RepairQueueTest, ManyGoTenAtATime) {
  AddPlugin("system", "n1");
  for (int i = 0; i < 25; ++i) AddUncaptured(std::to_string(i));
  EXPECT_THAT((std::vector{RoundAt(1), RoundAt(2), RoundAt(3)}), testing::ElementsAre(10, 10, 5));
}

TEST_F(RepairQueueTest, ANodeWhosePodsGoOnFailingIsLeftAloneForLongerEachTime) {
  AddPlugin("system", "n1");
  std::vector<int> times;
  for (int second = 0; second < 40; ++second) {
    AddUncaptured("again");
    if (RoundAt(second) > 0) times.push_back(second);
  }
  EXPECT_THAT(times, testing::ElementsAre(0, 2, 6, 14, 30));
}

}  // namespace
}  // namespace outrider::controller::discovery
