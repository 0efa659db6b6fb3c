#include "control/startup_pages.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

// ThreadSanitizer takes the loader's lock inside its own to report a race, even a suppressed one,
// and would deadlock with a thread that runs our code under that lock.
#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define OUTRIDER_KEEP_STARTUP_PAGES
#endif
#endif

namespace outrider {
namespace {

// A segment that was never writable is the file's own bytes, so nothing is lost with it.
[[maybe_unused]] int ReleaseObject(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = (begin + page - 1) / page * page;
    const uintptr_t last = (begin + segment.p_memsz) / page * page;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
  }
  return 0;
}

}  // namespace

void ReleaseStartupPages() {
  malloc_trim(0);
#ifndef OUTRIDER_KEEP_STARTUP_PAGES
  dl_iterate_phdr(ReleaseObject, nullptr);
#endif
}

}  // namespace outrider
