#pragma once

#include <random>
#include <string>

#include "absl/strings/str_format.h"

namespace outrider::process {

// Sixteen hexadecimal digits.
inline std::string NewRandomId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

}  // namespace outrider::process
