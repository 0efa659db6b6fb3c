#pragma once

#include <cstdlib>
#include <string>

#include "control/control_server.h"

namespace outrider {

// What `--control` is when it is not given, for `run` and `ctl` alike.
inline std::string ControlAddressFromEnvironment() {
  const char* address = std::getenv("OUTRIDER_CONTROL");
  return address != nullptr && *address != '\0' ? address : kDefaultControlAddress;
}

}  // namespace outrider
