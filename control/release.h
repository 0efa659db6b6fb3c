#pragma once

namespace outrider {

inline constexpr char kRelease[] = "0.1.0";

}  // namespace outrider
