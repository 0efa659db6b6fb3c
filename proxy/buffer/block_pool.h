#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "metrics/cells.h"

namespace outrider {

// A counted piece of memory, filled from the front. Its bytes follow it; or, for bytes that pass
// from socket to socket unseen, they are in a pipe; or they are a file's (see FileBlock).
struct alignas(16) Block {
  enum class Medium : uint8_t { kMemory, kFileCopy, kPipe, kFile };

  char* begin() { return reinterpret_cast<char*>(this + 1); }
  char* unused() { return begin() + used; }
  size_t room() const { return capacity - used; }
  bool in_memory() const { return medium <= Medium::kFileCopy; }
  bool piped() const { return medium == Medium::kPipe; }
  bool in_file() const { return medium == Medium::kFile; }
  bool pooled() const { return medium == Medium::kMemory || piped(); }

  Block* next_free;
  uint32_t capacity;
  uint32_t used;
  uint32_t references;
  std::array<int, 2> pipe;
  Medium medium;
};

// One thread's blocks, in power-of-two sizes. A block never leaves its thread.
class BlockPool {
 public:
  static constexpr size_t kMinCapacity = size_t{2} << 10;
  static constexpr size_t kMaxCapacity = size_t{1} << 20;

  struct Usage {
    metrics::Gauge in_use_bytes;  // Blocks at their capacity, and what `CountHeld` adds.
    metrics::Gauge pooled_bytes;
  };

  static BlockPool& Local();

  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  // An empty block with one reference and room for `size`, which is at most `kMaxCapacity`.
  Block* Take(size_t size);

  // An empty pipe with one reference. Null if too many are in use or the kernel refuses another.
  Block* TakePipe();

  // Takes note of `change` more bytes that are held outside blocks, as in pipes.
  void CountHeld(int64_t change) { usage_.in_use_bytes.Add(change); }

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
  void Destroy(Block* block);

  std::array<Shelf, 11> shelves_;  // Pipes, then each size.
  size_t pipes_ = 0;
  bool pipe_refused_ = false;  // Since the last trim.
  Usage usage_;
};

}  // namespace outrider
