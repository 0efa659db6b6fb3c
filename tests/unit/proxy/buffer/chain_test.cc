#include "proxy/buffer/chain.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>

namespace outrider {
namespace {

constexpr size_t kKiB = 1024;

int64_t BytesInUse() { return BlockPool::Local().usage().in_use_bytes.value(); }

size_t SliceCount(const Chain& chain) {
  size_t count = 0;
  for (auto slice = chain.begin(); slice != Chain::end(); ++slice) ++count;
  return count;
}

// As a socket read leaves it: `bytes` at the start of a block of `capacity`.
Chain Received(std::string_view bytes, size_t capacity) {
  Chain chain;
  chain.Fill(capacity, [&](std::span<char> room) { return bytes.copy(room.data(), room.size()); });
  return chain;
}

TEST(Chain, HoldsNoMemoryOnceEmptied) {
  Chain chain("hello");
  EXPECT_GT(BytesInUse(), 0);
  chain.Drop(5);
  EXPECT_EQ(BytesInUse(), 0);
}

TEST(Chain, FillThatWritesNothingKeepsNoBlock) {
  const Chain chain = Received("", 8 * kKiB);
  EXPECT_EQ(SliceCount(chain), 0);
  EXPECT_EQ(BytesInUse(), 0);
}

TEST(Chain, TakesMoreThanTheLargestBlockInOneAppend) {
  const std::string bytes = std::string(2 * BlockPool::kMaxCapacity, 'a') + "end";
  EXPECT_TRUE(Chain(bytes).ToString() == bytes);
}

TEST(Chain, MovesALargeSliceWithoutCopying) {
  Chain source(std::string(16 * kKiB, 'a'));
  const char* const address = source.front().data();
  Chain first;
  Chain second;
  first.MoveFrom(source, 8 * kKiB);
  second.MoveFrom(source);
  EXPECT_TRUE(first.front().data() == address);
  EXPECT_TRUE(second.front().data() == address + 8 * kKiB);
  EXPECT_EQ(BytesInUse(), 16 * kKiB);
}

TEST(Chain, GathersSmallSlicesAndLetsTheirBlocksGo) {
  Chain output("head ");
  Chain body = Received("body", 128 * kKiB);
  output.MoveFrom(body);
  EXPECT_EQ(output.front(), "head body");
  EXPECT_EQ(BytesInUse(), BlockPool::kMinCapacity);
}

TEST(Chain, ChainsThatShareABlockDoNotSeeEachOthersAppends) {
  const std::string shared(4 * kKiB, 'a');
  Chain original = Received(shared, 8 * kKiB);
  Chain copy;
  copy.ShareFrom(original);
  EXPECT_EQ(BytesInUse(), 8 * kKiB);
  copy.Append("copy");
  original.Append("original");
  EXPECT_EQ(copy.ToString(), shared + "copy");
  EXPECT_EQ(original.ToString(), shared + "original");
}

TEST(Chain, CompactFreesALargeBlockThatHoldsLittle) {
  Chain chain = Received("waiting", 128 * kKiB);
  chain.Compact();
  EXPECT_EQ(chain.ToString(), "waiting");
  EXPECT_EQ(BytesInUse(), BlockPool::kMinCapacity);
}

TEST(Chain, CompactLeavesAFullBlockThatFramingHasCutUp) {
  Chain body(std::string(128 * kKiB, 'a'));
  const char* const address = body.front().data();
  Chain framed;
  while (!body.empty()) {
    framed.MoveFrom(body, 16 * kKiB);
    framed.Append("frame");
  }
  const int64_t before = BytesInUse();
  framed.Compact();
  EXPECT_TRUE(framed.front().data() == address);
  EXPECT_EQ(BytesInUse(), before);
}

TEST(Chain, ManySmallReadsCostLittleMoreThanTheirBytesOnceCompacted) {
  for (const size_t size : {1, 100, 2049, 5000, 33'000}) {
    Chain waiting;
    for (int i = 0; i < 200; ++i) {
      Chain read = Received(std::string(size, 'a'), 128 * kKiB);
      waiting.MoveFrom(read);
      waiting.Compact();
    }
    EXPECT_LE(BytesInUse(), 4 * waiting.size() + BlockPool::kMinCapacity) << size;
  }
}

// Applies the same random operations to chains and to strings.
class ChainModel {
 public:
  explicit ChainModel(uint32_t seed) : random_(seed), noise_(80 * kKiB, '\0') {
    for (char& c : noise_) c = static_cast<char>(random_());
  }

  void Step() {
    const size_t index = UpTo(pairs_.size() - 1);
    auto& [chain, text] = pairs_[index];
    auto& [other_chain, other_text] = pairs_[(index + 1 + UpTo(1)) % pairs_.size()];
    switch (text.size() > 200 * kKiB ? 0 : UpTo(7)) {
      case 0:
      case 1: {
        const size_t count = UpTo(1) == 0 ? UpTo(text.size()) : std::min(Size(), text.size());
        chain.Drop(count);
        text.erase(0, count);
        break;
      }
      case 2: {
        const std::string_view bytes = Noise(Size());
        chain.Append(bytes);
        text += bytes;
        break;
      }
      case 3: {
        const size_t minimum = Size() + 1;
        const std::string_view bytes = Noise(std::min(Size(), minimum));
        chain.Fill(minimum, [&](std::span<char> room) {
          EXPECT_GE(room.size(), minimum);
          return bytes.copy(room.data(), room.size());
        });
        text += bytes;
        break;
      }
      case 4: {
        const size_t count = std::min(Size(), other_text.size());
        chain.MoveFrom(other_chain, count);
        text += other_text.substr(0, count);
        other_text.erase(0, count);
        break;
      }
      case 5:
        chain.ShareFrom(other_chain);
        text += other_text;
        break;
      case 6:
        chain.Compact();
        break;
      default:
        chain = std::move(other_chain);
        text = std::exchange(other_text, "");
    }
  }

  bool Agrees() {
    for (const auto& [chain, text] : pairs_) {
      if (chain.size() != text.size() || chain.ToString() != text) return false;
      for (const std::string_view slice : chain) {
        if (slice.empty()) return false;
      }
      std::string start(Size(), '\0');
      const size_t wanted = start.size();
      start.resize(chain.CopyTo(start));
      if (start != text.substr(0, wanted)) return false;
    }
    return true;
  }

 private:
  size_t UpTo(size_t most) { return random_() % (most + 1); }

  // Of every magnitude, so that both the copying and the sharing paths are taken.
  size_t Size() { return UpTo(size_t{1} << UpTo(16)); }

  std::string_view Noise(size_t size) {
    return std::string_view(noise_).substr(UpTo(noise_.size() - size), size);
  }

  std::mt19937 random_;
  std::string noise_;
  std::array<std::pair<Chain, std::string>, 3> pairs_;
};

TEST(Chain, BehavesLikeAStringAndReturnsEveryBlock) {
  for (uint32_t seed = 1; seed <= 10; ++seed) {
    {
      ChainModel model(seed);
      for (int step = 0; step < 1000; ++step) {
        model.Step();
        ASSERT_TRUE(model.Agrees()) << "seed " << seed << ", step " << step;
      }
    }
    ASSERT_EQ(BytesInUse(), 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace outrider
