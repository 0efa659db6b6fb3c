#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "proxy/buffer/block_pool.h"
#include "proxy/buffer/free_list.h"

namespace outrider {
namespace {

constexpr size_t kSize = 8192;

class BlockPoolTest : public ::testing::Test {
 protected:
  BlockPoolTest() {
    pool_.Trim();
    pool_.Trim();
  }

  // Has that many blocks out at once, then returns them.
  void Burst(size_t count) {
    std::vector<Block*> blocks(count);
    for (Block*& block : blocks) block = pool_.Take(kSize);
    for (Block* block : blocks) BlockPool::Release(block);
  }

  int64_t pooled() const { return pool_.usage().pooled_bytes.value(); }
  int64_t in_use() const { return pool_.usage().in_use_bytes.value(); }

  BlockPool& pool_ = BlockPool::Local();
};

TEST_F(BlockPoolTest, RoundsUpToAPowerOfTwoAndChargesThat) {
  const std::pair<size_t, size_t> cases[] = {{0, BlockPool::kMinCapacity},
                                             {8192, 8192},
                                             {8193, 16384},
                                             {BlockPool::kMaxCapacity, BlockPool::kMaxCapacity}};
  for (const auto& [size, capacity] : cases) {
    Block* block = pool_.Take(size);
    EXPECT_EQ(block->room(), capacity);
    EXPECT_EQ(in_use(), capacity);
    BlockPool::Release(block);
  }
}

TEST_F(BlockPoolTest, ReusesABlockOnceItsLastReferenceIsGone) {
  Block* block = pool_.Take(kSize);
  block->used = 100;
  ++block->references;
  BlockPool::Release(block);
  EXPECT_EQ(pooled(), 0);
  BlockPool::Release(block);
  EXPECT_EQ(pooled(), kSize);
  EXPECT_EQ(in_use(), 0);

  Block* again = pool_.Take(kSize);
  EXPECT_EQ(again, block);
  EXPECT_EQ(again->room(), kSize);
  BlockPool::Release(again);
}

TEST_F(BlockPoolTest, FreesABurstAfterOneWholeQuietPeriod) {
  Burst(50);
  pool_.Trim();
  EXPECT_EQ(pooled(), 50 * kSize);
  pool_.Trim();
  EXPECT_EQ(pooled(), 0);
}

TEST_F(BlockPoolTest, TrimKeepsWhatSteadyTrafficUses) {
  Burst(50);
  pool_.Trim();
  for (int period = 0; period < 3; ++period) {
    Burst(3);
    Burst(2);
    pool_.Trim();
    EXPECT_EQ(pooled(), 3 * kSize);
  }
}

struct Node final : FreeListed<Node> {
  size_t first = 1;
  size_t second = 2;
};

TEST(FreeListed, ReusesTheLatestObjectsMemory) {
  auto node = std::make_unique<Node>();
  const auto address = reinterpret_cast<uintptr_t>(node.get());
  node.reset();
  const auto same_size = std::make_unique<std::pair<size_t, size_t>>();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(std::make_unique<Node>().get()), address);
}

TEST(FreeListed, ObjectsStayDistinctThroughBurstsLargerThanTheList) {
  for (int burst = 0; burst < 2; ++burst) {
    std::vector<std::unique_ptr<Node>> nodes(3000);
    for (size_t i = 0; i < nodes.size(); ++i) (nodes[i] = std::make_unique<Node>())->first = i;
    for (size_t i = 0; i < nodes.size(); ++i) ASSERT_EQ(nodes[i]->first, i);
  }
}

}  // namespace
}  // namespace outrider
