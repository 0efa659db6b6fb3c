#include "proxy/server/reports.h"

#include <array>

namespace outrider {

std::string_view Name(DrainPhase phase) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"serving", "lame_duck", "closing", "drained"});
  return kNames[static_cast<size_t>(phase)];
}

}  // namespace outrider
