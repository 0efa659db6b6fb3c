#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "proxy/buffer/chain.h"

namespace outrider {
namespace {

bool IsOpen(int fd) { return fcntl(fd, F_GETFD) >= 0; }

// Takes at most `limit` bytes out of the piped slice at the front.
std::string Drain(Chain& chain, size_t limit = 1000) {
  std::string bytes;
  chain.DrainPipe([&](int fd, size_t size) {
    bytes.resize(std::min(size, limit));
    EXPECT_EQ(read(fd, bytes.data(), bytes.size()), bytes.size());
    return bytes.size();
  });
  return bytes;
}

// Empties `chain`, showing each piped slice in brackets.
std::string Spell(Chain& chain) {
  std::string text;
  while (!chain.empty()) {
    if (chain.begin().piped()) {
      text += "[" + Drain(chain) + "]";
    } else {
      text += chain.front();
      chain.Drop(chain.front().size());
    }
  }
  return text;
}

class PipeTest : public ::testing::Test {
 protected:
  PipeTest() {
    pool_.Trim();
    pool_.Trim();
  }

  // Returns the pipe's descriptor for reading.
  int Pipe(std::string_view bytes, Chain& chain) {
    Block* pipe = pool_.TakePipe();
    if (pipe == nullptr) {
      ADD_FAILURE() << "the pool gave no pipe";
      return -1;
    }
    const int out = pipe->pipe[0];
    chain.FillPipe(pipe, [&](int fd) { return write(fd, bytes.data(), bytes.size()); });
    return out;
  }

  size_t CountAvailable() {
    std::vector<Block*> pipes;
    for (Block* pipe = nullptr; pipes.size() < 100 && (pipe = pool_.TakePipe()) != nullptr;) {
      pipes.push_back(pipe);
    }
    for (Block* pipe : pipes) BlockPool::Release(pipe);
    return pipes.size();
  }

  BlockPool& pool_ = BlockPool::Local();
  Chain chain_;
};

TEST_F(PipeTest, APipedSliceCountsInTheSizeAndDrainsInParts) {
  Pipe("abcdef", chain_);
  EXPECT_EQ(chain_.size(), 6);
  EXPECT_EQ(pool_.usage().in_use_bytes.value(), 6);
  EXPECT_EQ(Drain(chain_, 0), "");
  EXPECT_EQ(Drain(chain_, 2), "ab");
  EXPECT_EQ(chain_.size(), 4);
  EXPECT_EQ(pool_.usage().in_use_bytes.value(), 4);
  EXPECT_EQ(Spell(chain_), "[cdef]");
}

TEST_F(PipeTest, MovingKeepsEvenASmallPipedSliceWholeAndInItsPlace) {
  chain_.Append("a");
  Pipe("bc", chain_);
  Pipe("d", chain_);
  chain_.Append("ef");
  Chain moved(">");
  moved.MoveFrom(chain_, 5);
  EXPECT_EQ(Spell(moved), ">a[bc][d]e");
  EXPECT_EQ(Spell(chain_), "f");
}

TEST_F(PipeTest, CompactCopiesAroundAPipedSlice) {
  constexpr size_t kLarge = size_t{64} << 10;
  for (int i = 0; i < 2; ++i) {
    chain_.Fill(kLarge, [](std::span<char> room) { return (room[0] = 'm', 1); });
    Pipe("piped", chain_);
  }
  chain_.Compact();
  EXPECT_EQ(pool_.usage().in_use_bytes.value(), 2 * BlockPool::kMinCapacity + 10);
  EXPECT_EQ(Spell(chain_), "m[piped]m[piped]");
}

TEST_F(PipeTest, APipeThatWasDrainedOrNeverFilledIsUsedAgain) {
  const int fd = Pipe("", chain_);
  EXPECT_EQ(chain_.begin(), Chain::end());
  for (const std::string bytes : {"first", "second"}) {
    EXPECT_TRUE(IsOpen(fd));
    EXPECT_EQ(Pipe(bytes, chain_), fd);
    EXPECT_EQ(Spell(chain_), "[" + bytes + "]");
  }
}

TEST_F(PipeTest, DroppedBytesNeverReachALaterUser) {
  for (const size_t drained : {0, 1, 5}) {
    const int fd = Pipe("secret", chain_);
    Drain(chain_, drained);
    chain_.Clear();
    EXPECT_FALSE(IsOpen(fd));
    EXPECT_EQ(pool_.usage().in_use_bytes.value(), 0);
    Pipe("public", chain_);
    EXPECT_EQ(Spell(chain_), "[public]");
  }
}

TEST_F(PipeTest, SixteenMayBeOutAtOnceAndDroppedOnesMakeRoom) {
  for (int i = 0; i < 16; ++i) Pipe("x", chain_);
  EXPECT_EQ(CountAvailable(), 0);
  Drain(chain_);
  EXPECT_EQ(CountAvailable(), 1);
  chain_.Clear();
  EXPECT_EQ(CountAvailable(), 16);
}

TEST_F(PipeTest, TrimClosesOnlyThoseUnusedForAWholePeriod) {
  const int idle = Pipe("a", chain_);
  const int busy = Pipe("b", chain_);
  Drain(chain_);
  pool_.Trim();
  EXPECT_TRUE(IsOpen(idle));
  pool_.Trim();
  EXPECT_FALSE(IsOpen(idle));
  EXPECT_TRUE(IsOpen(busy));
  EXPECT_EQ(CountAvailable(), 15);
}

TEST_F(PipeTest, AfterTheKernelRefusesOneThePoolAsksNoMoreUntilTheNextTrim) {
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none = {.rlim_cur = 0, .rlim_max = usual.rlim_max};
  // UBSan needs a pipe of its own to check a use of `this`, so none may come while there is none.
  BlockPool& pool = pool_;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const Block* refused = pool.TakePipe();
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_EQ(refused, nullptr);
  EXPECT_EQ(CountAvailable(), 0);
  pool_.Trim();
  EXPECT_EQ(CountAvailable(), 16);
}

}  // namespace
}  // namespace outrider
