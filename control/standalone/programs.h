// Two static programs of about a kilobyte, for places where outrider itself cannot run: an
// application's image, and a node. They are carried inside outrider, which so stays one file.
#pragma once

#include <string_view>

namespace outrider::standalone {

std::string_view AfterDrain();
std::string_view CniLauncher();

}  // namespace outrider::standalone
