#include "control/controller/fair_queue.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>

namespace outrider::controller {
namespace {

TEST(FairQueue, ALaneThatIsStuckAndFullKeepsNoOtherWaiting) {
  std::latch stuck(1);
  std::promise<void> other;
  const std::future<void> other_ran = other.get_future();
  std::atomic<size_t> done = 0;
  size_t added = 0;
  {
    FairQueue queue;
    const auto wait = [&] {
      stuck.wait();
      ++done;
    };
    while (queue.Add("crowd", wait)) ++added;
    EXPECT_GE(added, FairQueue::kMaxWaiting);
    EXPECT_LE(added, FairQueue::kMaxWaiting + FairQueue::kThreadsPerLane);
    EXPECT_TRUE(queue.Add("operator", [&] { other.set_value(); }));
    other_ran.wait();
    stuck.count_down();
  }
  EXPECT_EQ(done, added);
}

}  // namespace
}  // namespace outrider::controller
