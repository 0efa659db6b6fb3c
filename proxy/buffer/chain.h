#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proxy/buffer/block_pool.h"
#include "proxy/buffer/free_list.h"

namespace outrider {

// A queue of bytes, held as slices of pooled blocks. An empty chain holds no memory. It belongs to
// one thread, and must be emptied or destroyed on it.
//
// A piped slice cannot be looked at, shared or split: only moved whole, dropped, or spliced out. So
// a transport makes one only when all who will handle it have agreed.
//
// A file range cannot be looked at either, but it can be split and shared. It holds no memory, and
// leaves by `sendfile` or is loaded at the last moment.
class Chain {
  struct Slice final : FreeListed<Slice> {
    Slice(Block* block, char* data, size_t size) : block(block), data(data), size(size) {}
    Slice(Block* file, uint64_t offset, size_t size) : block(file), offset(offset), size(size) {}

    Slice* next = nullptr;
    Block* block;
    union {
      char* data;
      uint64_t offset;  // Of a file range.
    };
    size_t size;
  };

 public:
  struct FileRange {
    int fd;
    uint64_t offset;
    size_t size;
  };

  // Yields each slice's bytes.
  class Iterator {
   public:
    explicit Iterator(const Slice* slice) : slice_(slice) {}
    std::string_view operator*() const { return {slice_->data, slice_->size}; }
    bool in_memory() const { return slice_->block->in_memory(); }
    bool piped() const { return slice_->block->piped(); }
    bool in_file() const { return slice_->block->in_file(); }
    void operator++() { slice_ = slice_->next; }
    bool operator==(const Iterator&) const = default;

   private:
    const Slice* slice_;
  };

  Chain() = default;
  explicit Chain(std::string_view bytes) { Append(bytes); }
  // A range of a file, which stays open until the last of it has left.
  Chain(std::shared_ptr<const int> fd, uint64_t offset, size_t size);
  // Part of a copy of that file, which lasts unchanged as long as `fd` does.
  Chain(std::shared_ptr<const int> fd, std::string_view copy);
  Chain(Chain&& other) noexcept;
  Chain& operator=(Chain&& other) noexcept;
  ~Chain() { Clear(); }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  // The same without the bytes of files, which take no buffer. It walks the slices.
  size_t held() const;
  Iterator begin() const { return Iterator(first_); }
  static Iterator end() { return Iterator(nullptr); }

  bool ends_piped() const { return last_ != nullptr && last_->block->piped(); }

  // The first slice's bytes. The chain must not be empty.
  std::string_view front() const { return *begin(); }

  // These three are for a chain that begins with a file range.
  FileRange front_range() const;
  // Reads its first `count` bytes into memory. False, with nothing changed, if the file fails or
  // ends too soon.
  [[nodiscard]] bool Load(size_t count);
  // Whether the file is still long enough. It asks the kernel once for each value of `now`.
  bool FileIsWhole(int64_t now);

  // Appends a copy of `bytes`.
  void Append(std::string_view bytes);

  // Lends `write` contiguous room for at least `minimum` bytes, at most `BlockPool::kMaxCapacity`,
  // as a `std::span<char>`. Appends as many as it returns, which may be none. If that takes a new
  // block, it is one with room for the `expected` bytes of this call and the next few.
  template <typename Writer>
  size_t Fill(size_t minimum, Writer write, size_t expected = 0) {
    if (TailRoom() >= minimum && last_ != nullptr) {
      const size_t written = write(std::span(last_->block->unused(), TailRoom()));
      Extend(written);
      return written;
    }
    Block* block = BlockPool::Local().Take(std::max(NextCapacity(minimum), expected));
    const size_t written = write(std::span(block->begin(), block->capacity));
    Adopt(block, written);
    return written;
  }

  // The same for `write(fd)` into `pipe`, an empty one whose reference this takes.
  template <typename Writer>
  size_t FillPipe(Block* pipe, Writer write) {
    const size_t written = write(pipe->pipe[1]);
    BlockPool::Local().CountHeld(static_cast<int64_t>(written));
    Adopt(pipe, written);
    return written;
  }

  // Lets `read(fd, size)` take bytes from the first slice, which is piped, and drops as many as it
  // returns.
  template <typename Reader>
  void DrainPipe(Reader read) {
    const size_t taken = read(first_->block->pipe[0], first_->size);
    first_->block->used -= taken;
    BlockPool::Local().CountHeld(-static_cast<int64_t>(taken));
    Drop(taken);
  }

  // Moves the first `count` bytes of `source` here. Small slices are copied, so that neighbours
  // leave in one piece; large ones are not.
  void MoveFrom(Chain& source, size_t count);
  void MoveFrom(Chain& source) { MoveFrom(source, source.size()); }

  // Appends all of `source` and leaves it as it is, sharing its large slices.
  void ShareFrom(const Chain& source);

  // Copies from the front without consuming. Returns how many bytes there were.
  size_t CopyTo(std::span<char> out) const;
  std::string ToString() const;

  // Discards the first `count` bytes.
  void Drop(size_t count);
  void Clear() {
    if (!empty()) Drop(size_);
  }

  // For bytes that must wait: copies out those that keep a much larger block alive.
  void Compact();

 private:
  size_t TailRoom() const {
    if (last_ == nullptr || !last_->block->in_memory()) return 0;
    return last_->data + last_->size == last_->block->unused() ? last_->block->room() : 0;
  }

  void Extend(size_t count) {
    last_->block->used += count;
    last_->size += count;
    size_ += count;
  }

  size_t NextCapacity(size_t minimum) const;
  void Adopt(Block* block, size_t used);
  void AppendPart(const Slice& slice, size_t count);
  void AppendRange(const Slice& slice, size_t count);
  void Link(Slice* slice);
  Slice* Unlink();

  Slice* first_ = nullptr;
  Slice* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace outrider
