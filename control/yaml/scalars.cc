#include "control/yaml/scalars.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace outrider::yaml {
namespace {

bool IsOneOf(absl::string_view text, std::initializer_list<absl::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) {
    return word.size() == text.size() && absl::EqualsIgnoreCase(word, text);
  });
}

}  // namespace

bool LooksTyped(absl::string_view text) {
  constexpr size_t kLongestWord = 5;
  if (text.size() <= kLongestWord &&
      (BooleanOf(text) ||
       IsOneOf(text, {"", "~", "=", "<<", "null", ".inf", "-.inf", "+.inf", ".nan"}))) {
    return true;
  }
  return absl::StrContains("0123456789+-.", text[0]) &&
         text.find_first_not_of("0123456789+-._: abcdefABCDEFxXoOtTZ") == absl::string_view::npos;
}

bool SpellsNull(absl::string_view text) {
  return text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL";
}

std::optional<bool> BooleanOf(absl::string_view text) {
  if (IsOneOf(text, {"true", "yes", "on", "y"})) return true;
  if (IsOneOf(text, {"false", "no", "off", "n"})) return false;
  return std::nullopt;
}

std::optional<int32_t> IntegerOf(absl::string_view text) {
  const std::string bare = absl::AsciiStrToLower(absl::StrReplaceAll(text, {{"_", ""}}));
  absl::string_view digits = bare;
  const bool is_negative = absl::ConsumePrefix(&digits, "-");
  if (!is_negative) absl::ConsumePrefix(&digits, "+");
  int base = absl::StartsWith(digits, "0") ? 8 : 10;
  if (absl::ConsumePrefix(&digits, "0x")) {
    base = 16;
  } else if (absl::ConsumePrefix(&digits, "0b")) {
    base = 2;
  } else {
    absl::ConsumePrefix(&digits, "0o");
  }
  uint64_t whole = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), whole, base);
  double value = static_cast<double>(whole) * (is_negative ? -1 : 1);
  if ((error != std::errc() || end != digits.end()) && !absl::SimpleAtod(bare, &value)) {
    return std::nullopt;
  }
  if (value != std::trunc(value) || std::abs(value) > std::numeric_limits<int32_t>::max()) {
    return std::nullopt;
  }
  return static_cast<int32_t>(value);
}

}  // namespace outrider::yaml
