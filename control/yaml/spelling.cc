#include "control/yaml/spelling.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace outrider::yaml {
namespace {

constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr size_t kEscapeSize = 6;

// Only in JSON does every backslash begin an escape.
bool IsJson(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, "{") &&
         absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "\"") &&
         !absl::StrContains(text, "\n---");
}

// The code unit of the \uXXXX that `text` begins with, or 0.
uint32_t EscapedUnit(absl::string_view text) {
  uint32_t unit = 0;
  return absl::ConsumePrefix(&text, "\\u") && absl::SimpleHexAtoi(text.substr(0, 4), &unit) ? unit
                                                                                            : 0;
}

// RFC 8259 §7.
std::string JoinSurrogates(absl::string_view json) {
  std::string result;
  while (!json.empty()) {
    const uint32_t high = EscapedUnit(json) - 0xd800;
    const uint32_t low = high < 0x400 ? EscapedUnit(json.substr(kEscapeSize)) - 0xdc00 : UINT32_MAX;
    if (low < 0x400) {
      std::string character;
      absl::CUnescape(absl::StrFormat("\\U%08x", 0x10000 + (high << 10) + low), &character);
      result += character;
      json.remove_prefix(2 * kEscapeSize);
    } else {
      const absl::string_view kept = json.substr(0, json[0] == '\\' ? 2 : 1);
      absl::StrAppend(&result, kept);
      json.remove_prefix(kept.size());
    }
  }
  return result;
}

}  // namespace

std::string Respell(absl::string_view text) {
  std::string unmarked = absl::StrReplaceAll(absl::StripPrefix(text, kByteOrderMark),
                                             {{absl::StrCat("\n", kByteOrderMark), "\n"}});
  if (IsJson(unmarked)) return JoinSurrogates(unmarked);
  return unmarked;
}

}  // namespace outrider::yaml
