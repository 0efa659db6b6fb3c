#include "proxy/buffer/block_pool.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <new>

namespace outrider {

BlockPool& BlockPool::Local() {
  static thread_local BlockPool pool;
  return pool;
}

BlockPool::~BlockPool() {
  for (Shelf& shelf : shelves_) {
    while (shelf.top != nullptr) ::operator delete(Pop(shelf));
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

size_t BlockPool::Trim() {
  size_t freed = 0;
  for (Shelf& shelf : shelves_) {
    for (size_t count = shelf.untouched; count > 0; --count) {
      Block* block = Pop(shelf);
      freed += block->capacity;
      ::operator delete(block);
    }
    shelf.untouched = shelf.size;
  }
  return freed;
}

BlockPool::Shelf& BlockPool::ShelfFor(size_t capacity) {
  return shelves_[std::countr_zero(capacity / kMinCapacity)];
}

void BlockPool::Keep(Block* block) {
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
