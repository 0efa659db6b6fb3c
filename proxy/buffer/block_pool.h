#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "metrics/cells.h"

namespace outrider {

// A counted piece of memory, filled from the front. Its bytes follow it.
struct alignas(16) Block {
  char* begin() { return reinterpret_cast<char*>(this + 1); }
  char* unused() { return begin() + used; }
  size_t room() const { return capacity - used; }

  Block* next_free;
  uint32_t capacity;
  uint32_t used;
  uint32_t references;
};

// One thread's blocks, in power-of-two sizes. A block never leaves its thread.
class BlockPool {
 public:
  static constexpr size_t kMinCapacity = size_t{2} << 10;
  static constexpr size_t kMaxCapacity = size_t{1} << 20;

  struct Usage {
    metrics::Gauge in_use_bytes;
    metrics::Gauge pooled_bytes;
  };

  static BlockPool& Local();

  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  // An empty block with one reference and room for `size`, which is at most `kMaxCapacity`.
  Block* Take(size_t size);

  // Drops one reference.
  static void Release(Block* block) {
    if (--block->references == 0) Local().Keep(block);
  }

  // Frees every block that has lain unused since the previous call. Returns their bytes.
  size_t Trim();

  // Readable from any thread while this one lives.
  const Usage& usage() const { return usage_; }

 private:
  struct Shelf {
    Block* top = nullptr;
    size_t size = 0;
    size_t untouched = 0;  // The least `size` since the last trim.
  };

  Shelf& ShelfFor(size_t capacity);
  void Keep(Block* block);
  Block* Pop(Shelf& shelf);

  std::array<Shelf, 10> shelves_;
  Usage usage_;
};

}  // namespace outrider
