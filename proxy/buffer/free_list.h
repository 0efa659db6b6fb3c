#pragma once

#include <sanitizer/asan_interface.h>

#include <cassert>
#include <cstddef>
#include <new>

namespace outrider {

// Makes `new` and `delete` of the final class `T` go through a per-thread list, so that steady
// traffic calls no malloc. An object must be deleted on the thread that made it.
template <typename T>
class FreeListed {
 public:
  static void* operator new([[maybe_unused]] size_t size) {
    assert(size == sizeof(T));
    List& list = LocalList();
    if (list.first == nullptr) return ::operator new(sizeof(T));
    return list.Pop();
  }

  static void operator delete(void* memory) {
    List& list = LocalList();
    if (list.size == kMaxKept) {
      ::operator delete(memory);
      return;
    }
    list.first = ::new (memory) Link{list.first};
    ++list.size;
    ASAN_POISON_MEMORY_REGION(list.first + 1, sizeof(T) - sizeof(Link));
  }

 private:
  // Beyond this a burst's objects go back to the allocator.
  static constexpr size_t kMaxKept = 1024;

  struct Link {
    Link* next;
  };

  struct List {
    ~List() {
      while (first != nullptr) ::operator delete(Pop());
    }

    void* Pop() {
      Link* link = first;
      ASAN_UNPOISON_MEMORY_REGION(link, sizeof(T));
      first = link->next;
      --size;
      return link;
    }

    Link* first = nullptr;
    size_t size = 0;
  };

  static List& LocalList() {
    static thread_local List list;
    return list;
  }
};

}  // namespace outrider
