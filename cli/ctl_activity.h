// What `ctl profile` and `ctl top` show.
#pragma once

#include <string>

#include "api/control.pb.h"

namespace outrider {

std::string Describe(const v1::GetProfileResponse& profile);
std::string Describe(const v1::WatchActivityResponse& activity);

// If standard output is a terminal, `text` cut to fit it and drawn over what is there. No mode of
// the terminal is changed, so there is nothing to restore. Else `text` and an empty line.
std::string AsFrame(const std::string& text);

}  // namespace outrider
