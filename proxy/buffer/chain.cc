#include "proxy/buffer/chain.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

#include "proxy/buffer/file_block.h"

namespace outrider {
namespace {

// Copying this much costs less than another element in a gathered write.
constexpr size_t kCopyLimit = 2048;

// Framing this short usually sits between two large slices, and needs no growing block.
constexpr size_t kFramingSize = 32;
constexpr size_t kMaxGrownCapacity = size_t{32} << 10;

// Waiting bytes may keep a block of at most this many times their size.
constexpr size_t kMaxOverhead = 4;

}  // namespace

Chain::Chain(std::shared_ptr<const int> fd, uint64_t offset, size_t size) {
  if (size == 0) return;
  Link(new Slice(new FileBlock(Block::Medium::kFile, std::move(fd), offset + size), offset, size));
}

Chain::Chain(std::shared_ptr<const int> fd, std::string_view copy) {
  if (copy.empty()) return;
  Block* block = new FileBlock(Block::Medium::kFileCopy, std::move(fd), /*end=*/0);
  Link(new Slice(block, const_cast<char*>(copy.data()), copy.size()));
}

Chain::Chain(Chain&& other) noexcept
    : first_(std::exchange(other.first_, nullptr)),
      last_(std::exchange(other.last_, nullptr)),
      size_(std::exchange(other.size_, 0)) {}

Chain& Chain::operator=(Chain&& other) noexcept {
  Clear();
  first_ = std::exchange(other.first_, nullptr);
  last_ = std::exchange(other.last_, nullptr);
  size_ = std::exchange(other.size_, 0);
  return *this;
}

size_t Chain::held() const {
  size_t held = 0;
  for (const Slice* slice = first_; slice != nullptr; slice = slice->next) {
    if (slice->block->pooled()) held += slice->size;
  }
  return held;
}

Chain::FileRange Chain::front_range() const {
  assert(first_->block->in_file());
  return {*static_cast<const FileBlock*>(first_->block)->fd, first_->offset, first_->size};
}

bool Chain::Load(size_t count) {
  const FileRange range = front_range();
  assert(count > 0 && count <= range.size);
  Chain loaded;
  while (loaded.size() < count) {
    const size_t asked = std::min(count - loaded.size(), BlockPool::kMaxCapacity);
    const auto offset = static_cast<off_t>(range.offset + loaded.size());
    const auto read = [&](std::span<char> room) {
      return std::max<ssize_t>(pread(range.fd, room.data(), asked, offset), 0);
    };
    if (loaded.Fill(asked, read) == 0) return false;
  }
  Drop(count);
  while (!empty()) loaded.Link(Unlink());
  *this = std::move(loaded);
  return true;
}

bool Chain::FileIsWhole(int64_t now) {
  auto& file = static_cast<FileBlock&>(*first_->block);
  if (file.checked_at == now) return true;
  // Unlike fstat, this never waits for the server of a network file system.
  struct statx status;
  if (statx(*file.fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status) != 0 ||
      status.stx_size < file.end) {
    return false;
  }
  file.checked_at = now;
  return true;
}

void Chain::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t minimum = TailRoom() > 0 ? 1 : std::min(bytes.size(), BlockPool::kMaxCapacity);
    bytes.remove_prefix(Fill(
        minimum, [bytes](std::span<char> room) { return bytes.copy(room.data(), room.size()); }));
  }
}

void Chain::MoveFrom(Chain& source, size_t count) {
  assert(count <= source.size_);
  while (count > 0) {
    const size_t part = std::min(count, source.first_->size);
    count -= part;
    const Block& block = *source.first_->block;
    if (part == source.first_->size && (block.in_memory() ? part > kCopyLimit : block.piped())) {
      Link(source.Unlink());
    } else {
      AppendPart(*source.first_, part);
      source.Drop(part);
    }
  }
}

void Chain::ShareFrom(const Chain& source) {
  for (const Slice* slice = source.first_; slice != nullptr; slice = slice->next) {
    AppendPart(*slice, slice->size);
  }
}

size_t Chain::CopyTo(std::span<char> out) const {
  size_t copied = 0;
  for (const std::string_view bytes : *this) {
    if (copied == out.size()) break;
    copied += bytes.copy(out.data() + copied, out.size() - copied);
  }
  return copied;
}

std::string Chain::ToString() const {
  std::string text(size_, '\0');
  CopyTo(text);
  return text;
}

void Chain::Drop(size_t count) {
  assert(count <= size_);
  while (count > 0 && count >= first_->size) {
    Slice* slice = Unlink();
    count -= slice->size;
    BlockPool::Release(slice->block);
    delete slice;
  }
  if (count > 0) {
    if (first_->block->in_memory()) first_->data += count;
    if (first_->block->in_file()) first_->offset += count;
    first_->size -= count;
    size_ -= count;
  }
}

void Chain::Compact() {
  Chain source = std::move(*this);
  while (!source.empty()) {
    // Framing may separate the slices of one block, so look past one stranger at a time.
    const Block* block = source.first_->block;
    if (!block->in_memory()) {
      Link(source.Unlink());
      continue;
    }
    size_t held = 0;
    size_t span = 0;
    size_t skipped = 0;
    for (const Slice* slice = source.first_; slice != nullptr; slice = slice->next) {
      if (slice->block == block) {
        held += slice->size;
        span += std::exchange(skipped, 0) + slice->size;
      } else if (skipped == 0 && slice->block->capacity == BlockPool::kMinCapacity) {
        skipped = slice->size;
      } else {
        break;
      }
    }
    const bool wasteful =
        block->capacity > BlockPool::kMinCapacity && held * kMaxOverhead < block->capacity;
    while (span > 0) {
      const std::string_view bytes = source.front();
      span -= bytes.size();
      if (!wasteful) {
        Link(source.Unlink());
        continue;
      }
      if (TailRoom() >= bytes.size()) {
        Append(bytes);
      } else {
        Block* fitting = BlockPool::Local().Take(bytes.size());
        Adopt(fitting, bytes.copy(fitting->begin(), bytes.size()));
      }
      source.Drop(bytes.size());
    }
  }
}

size_t Chain::NextCapacity(size_t minimum) const {
  return minimum <= kFramingSize ? minimum : std::max(minimum, std::min(size_, kMaxGrownCapacity));
}

void Chain::Adopt(Block* block, size_t used) {
  if (used == 0) return BlockPool::Release(block);
  block->used = used;
  Link(new Slice(block, block->begin(), used));
}

void Chain::AppendPart(const Slice& slice, size_t count) {
  assert(!slice.block->piped());
  if (slice.block->in_file()) return AppendRange(slice, count);
  if (count <= kCopyLimit) return Append({slice.data, count});
  ++slice.block->references;
  Link(new Slice(slice.block, slice.data, count));
}

// Parts of a file that meet become one range again, to leave in one call.
void Chain::AppendRange(const Slice& slice, size_t count) {
  if (last_ != nullptr && last_->block == slice.block &&
      last_->offset + last_->size == slice.offset) {
    last_->size += count;
    size_ += count;
  } else {
    ++slice.block->references;
    Link(new Slice(slice.block, slice.offset, count));
  }
}

void Chain::Link(Slice* slice) {
  slice->next = nullptr;
  (last_ != nullptr ? last_->next : first_) = slice;
  last_ = slice;
  size_ += slice->size;
}

Chain::Slice* Chain::Unlink() {
  Slice* slice = first_;
  first_ = slice->next;
  if (first_ == nullptr) last_ = nullptr;
  size_ -= slice->size;
  return slice;
}

}  // namespace outrider
