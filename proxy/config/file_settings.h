#pragma once

#include <string>

#include "absl/status/status.h"

namespace outrider::files {

// What a route says about its directory. An empty string means the default.
struct Settings {
  bool operator==(const Settings&) const = default;

  std::string directory;      // Resolved anew with each open, so it may be a link that is swapped.
  std::string index;          // The file that stands for its directory; index.html.
  std::string fallback;       // The path of the page that stands for missing ones; none.
  std::string cache_control;  // no-cache.
};

// Does no I/O. An error's message begins with the field's name.
absl::Status Check(const Settings& settings);

// Whether the directory is there now. It may block.
absl::Status CheckDirectory(const Settings& settings);

}  // namespace outrider::files
