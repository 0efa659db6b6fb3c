#include "proxy/buffer/block_pool.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <new>

#include "proxy/buffer/file_block.h"

namespace outrider {
namespace {

// Each takes two descriptors, and counts against the user's fs.pipe-user-pages-soft.
constexpr size_t kMaxPipes = 16;

// A pipe holds one network packet's payload per page of its size, so it is larger than a read.
constexpr int kPipeSize = 512 << 10;

}  // namespace

BlockPool& BlockPool::Local() {
  static thread_local BlockPool pool;
  return pool;
}

BlockPool::~BlockPool() {
  for (Shelf& shelf : shelves_) {
    while (shelf.top != nullptr) Destroy(Pop(shelf));
  }
}

Block* BlockPool::Take(size_t size) {
  assert(size <= kMaxCapacity);
  const auto capacity = static_cast<uint32_t>(std::bit_ceil(std::max(size, kMinCapacity)));
  Shelf& shelf = ShelfFor(capacity);
  void* memory = shelf.top != nullptr ? Pop(shelf) : ::operator new(sizeof(Block) + capacity);
  usage_.in_use_bytes.Add(capacity);
  return new (memory) Block{.next_free = nullptr, .capacity = capacity, .used = 0, .references = 1};
}

Block* BlockPool::TakePipe() {
  if (Shelf& shelf = ShelfFor(0); shelf.top != nullptr) {
    Block* block = Pop(shelf);
    block->references = 1;
    return block;
  }
  if (pipes_ == kMaxPipes || pipe_refused_) return nullptr;
  ++pipes_;
  auto* block = new (::operator new(sizeof(Block)))
      Block{.references = 1, .pipe = {-1, -1}, .medium = Block::Medium::kPipe};
  if (pipe2(block->pipe.data(), O_NONBLOCK | O_CLOEXEC) == 0 &&
      fcntl(block->pipe[1], F_SETPIPE_SZ, kPipeSize) >= 0) {
    return block;
  }
  pipe_refused_ = true;
  Destroy(block);
  return nullptr;
}

size_t BlockPool::Trim() {
  pipe_refused_ = false;
  size_t freed = 0;
  for (Shelf& shelf : shelves_) {
    for (size_t count = shelf.untouched; count > 0; --count) {
      Block* block = Pop(shelf);
      freed += block->capacity;
      Destroy(block);
    }
    shelf.untouched = shelf.size;
  }
  return freed;
}

BlockPool::Shelf& BlockPool::ShelfFor(size_t capacity) {
  return shelves_[std::bit_width(capacity / kMinCapacity)];
}

void BlockPool::Destroy(Block* block) {
  if (block->piped()) {
    --pipes_;
    for (const int fd : block->pipe) {
      if (fd >= 0) close(fd);
    }
  }
  ::operator delete(block);
}

void BlockPool::Keep(Block* block) {
  if (!block->pooled()) return delete static_cast<FileBlock*>(block);
  if (block->piped() && block->used > 0) {  // Its bytes were dropped.
    CountHeld(-int64_t{block->used});
    return Destroy(block);
  }
  Shelf& shelf = ShelfFor(block->capacity);
  block->next_free = shelf.top;
  shelf.top = block;
  ++shelf.size;
  usage_.in_use_bytes.Add(-int64_t{block->capacity});
  usage_.pooled_bytes.Add(block->capacity);
  ASAN_POISON_MEMORY_REGION(block->begin(), block->capacity);
}

Block* BlockPool::Pop(Shelf& shelf) {
  Block* block = shelf.top;
  shelf.top = block->next_free;
  shelf.untouched = std::min(shelf.untouched, --shelf.size);
  usage_.pooled_bytes.Add(-int64_t{block->capacity});
  ASAN_UNPOISON_MEMORY_REGION(block->begin(), block->capacity);
  return block;
}

}  // namespace outrider
