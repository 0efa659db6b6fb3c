#include "proxy/files/path.h"

#include <algorithm>
#include <charconv>

namespace outrider::files {
namespace {

PathVerdict AppendSegment(std::string_view segment, std::string& path) {
  const size_t start = path.size();
  bool impossible = false;
  for (size_t i = 0; i < segment.size(); ++i) {
    auto byte = static_cast<unsigned char>(segment[i]);
    if (byte == '%') {
      const std::string_view digits = segment.substr(i + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        return PathVerdict::kMalformed;
      }
      i += 2;
    }
    impossible = impossible || byte == '/' || byte == '\0';
    path += static_cast<char>(byte);
  }
  const std::string_view name = std::string_view(path).substr(start);
  const bool hidden = impossible || (name.starts_with('.') && name != ".well-known");
  return hidden ? PathVerdict::kHidden : PathVerdict::kGood;
}

}  // namespace

PathVerdict DecodePath(std::string_view target, std::string& path) {
  path.clear();
  target = target.substr(0, target.find('?'));
  PathVerdict worst = PathVerdict::kGood;
  while (!target.empty()) {
    if (!path.ends_with('/')) path += '/';
    if (target.starts_with('/')) target.remove_prefix(1);
    const std::string_view segment = target.substr(0, target.find('/'));
    const PathVerdict verdict = AppendSegment(segment, path);
    if (verdict == PathVerdict::kMalformed) return verdict;
    if (verdict == PathVerdict::kHidden) worst = verdict;
    target.remove_prefix(segment.size());
  }
  return worst;
}

std::string WithFinalSlash(std::string_view target) {
  const size_t query = std::min(target.find('?'), target.size());
  std::string location;
  for (const char c : target.substr(0, query)) {
    if (c == '\\') {
      location += "%5C";  // Browsers read it as a slash.
    } else if (c != '/' || !location.ends_with('/')) {
      location += c;
    }
  }
  return location.append("/").append(target.substr(query));
}

}  // namespace outrider::files
