#pragma once

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "proxy/event/fd.h"

namespace outrider {

// Descriptors that are held idle, so that a port can still accept when the process has no others.
// Any thread may call.
class DescriptorReserve {
 public:
  static constexpr size_t kSize = 4;

  DescriptorReserve();
  DescriptorReserve(const DescriptorReserve&) = delete;
  DescriptorReserve& operator=(const DescriptorReserve&) = delete;
  ~DescriptorReserve();

  // Gives back to every reserve of the process what it has lent, as far as there are descriptors.
  // Returns whether all are full, and takes no lock if they were.
  static bool RefillAll();

  // Frees one descriptor, and runs `use` before any reserve can take it back. Returns false, and
  // does neither, if all are lent.
  bool Lend(absl::FunctionRef<void()> use);

 private:
  std::vector<Fd> spares_;
};

}  // namespace outrider
