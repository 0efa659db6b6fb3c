#include "proxy/config/file_settings.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace outrider::files {
namespace {

constexpr size_t kMaxSize = 4095;

absl::Status Invalid(std::string_view field, const std::string& value, std::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat(std::string(field), " \"",
                                                 absl::Utf8SafeCHexEscape(value.substr(0, 200)),
                                                 "\" ", std::string(fault)));
}

}  // namespace

absl::Status Check(const Settings& settings) {
  const auto& [directory, index, fallback, cache_control] = settings;
  if (directory.empty()) return absl::InvalidArgumentError("directory is required");
  for (const auto& [field, value] : {std::pair{"directory", &directory},
                                     {"index", &index},
                                     {"fallback", &fallback},
                                     {"cache_control", &cache_control}}) {
    if (value->size() > kMaxSize) return Invalid(field, *value, "is longer than 4095 bytes");
    if (std::ranges::any_of(*value, absl::ascii_iscntrl)) {
      return Invalid(field, *value, "has a control character; write it on one line");
    }
  }
  if (index.find('/') != std::string::npos || index == "." || index == "..") {
    return Invalid("index", index, "must be a file's name alone, such as index.html");
  }
  if (fallback.ends_with('/') || absl::StrCat("/", fallback, "/").find("/../") != fallback.npos) {
    return Invalid("fallback", fallback, "must name a file in the directory, such as index.html");
  }
  return absl::OkStatus();
}

absl::Status CheckDirectory(const Settings& settings) {
  if (access((settings.directory + "/.").c_str(), X_OK) == 0) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot serve files from ", settings.directory));
}

}  // namespace outrider::files
