#include "control/config/wording.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"

namespace outrider::config {
namespace {

constexpr size_t kMaxQuotedBytes = 80;
constexpr size_t kMaxNamesListed = 16;

// The fewest insertions, deletions, substitutions and swaps of neighbours, ignoring case.
size_t EditDistance(absl::string_view from, absl::string_view to) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(from[i - 1]) == absl::ascii_tolower(to[j - 1]);
  };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

absl::Status About(absl::string_view subject, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

std::string Quoted(absl::string_view text) {
  size_t end = std::min(text.size(), kMaxQuotedBytes);
  while (end > 0 && end < text.size() && (text[end] & 0xc0) == 0x80) --end;  // Within a character.
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, end)),
                      end < text.size() ? "\"..." : "\"");
}

std::string Suggestion(absl::string_view word, const std::vector<std::string>& names) {
  word = word.substr(0, kMaxQuotedBytes);
  const std::string* nearest = nullptr;
  double least = 0.51;  // Of the longer one's length. Beyond half, a guess misleads.
  for (const std::string& name : names) {
    const double share = static_cast<double>(EditDistance(word, name)) /
                         static_cast<double>(std::max(word.size(), name.size()));
    if (share < least) {
      least = share;
      nearest = &name;
    }
  }
  if (nearest != nullptr) return absl::StrCat("; did you mean ", Quoted(*nearest), "?");
  if (names.empty() || names.size() > kMaxNamesListed) return "";
  return absl::StrCat("; expected one of: ", absl::StrJoin(names, ", "));
}

}  // namespace outrider::config
