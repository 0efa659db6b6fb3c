#pragma once

#include <sanitizer/asan_interface.h>

#include <cassert>
#include <cstddef>
#include <new>
#include <utility>

namespace outrider {

// One thread's freed objects of one size.
class FreeList {
 public:
  // Gives all of this thread's back to the allocator. After a burst they lie scattered, and each
  // keeps a page from the system.
  static void ReleaseAll() {
    for (FreeList* list = newest; list != nullptr; list = list->older_) list->Release();
  }

  // It must last as long as its thread.
  explicit FreeList(size_t object_size)
      : object_size_(object_size), older_(std::exchange(newest, this)) {}
  FreeList(const FreeList&) = delete;
  FreeList& operator=(const FreeList&) = delete;
  ~FreeList() { Release(); }

  void* Take() {
    if (first_ == nullptr) return ::operator new(object_size_);
    ASAN_UNPOISON_MEMORY_REGION(first_, object_size_);
    --size_;
    return std::exchange(first_, first_->next);
  }

  void Keep(void* memory) {
    if (size_ == kMaxKept) return ::operator delete(memory);
    first_ = ::new (memory) Link{first_};
    ++size_;
    ASAN_POISON_MEMORY_REGION(first_ + 1, object_size_ - sizeof(Link));
  }

 private:
  // Beyond this a burst's objects go back to the allocator.
  static constexpr size_t kMaxKept = 1024;

  struct Link {
    Link* next;
  };

  void Release() {
    while (first_ != nullptr) ::operator delete(Take());
  }

  static inline thread_local FreeList* newest = nullptr;

  Link* first_ = nullptr;
  size_t size_ = 0;
  const size_t object_size_;
  FreeList* const older_;
};

// Makes `new` and `delete` of the final class `T` go through a per-thread list, so that steady
// traffic calls no malloc. An object must be deleted on the thread that made it.
template <typename T>
class FreeListed {
 public:
  static void* operator new([[maybe_unused]] size_t size) {
    assert(size == sizeof(T));
    return LocalList().Take();
  }

  static void operator delete(void* memory) { LocalList().Keep(memory); }

 private:
  static FreeList& LocalList() {
    static thread_local FreeList list(sizeof(T));
    return list;
  }
};

}  // namespace outrider
