#include "control/inject/hook_script.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace outrider::inject {
namespace {

constexpr double kLongestSleepSeconds = 1e9;

struct Statement {
  std::vector<std::string> words;
  bool is_background = false;
};

bool Runs(std::span<const std::string> words, std::initializer_list<absl::string_view> programs) {
  return !words.empty() && std::ranges::count(programs, words[0].substr(words[0].rfind('/') + 1));
}

// Without the programs that only start another.
std::span<const std::string> Unwrapped(std::span<const std::string> words) {
  while (Runs(words, {"exec", "env", "busybox"})) words = words.subspan(1);
  return words;
}

// Knows a shell's quotes, comments and separators. Any other syntax stays in the words.
std::vector<Statement> SplitScript(absl::string_view script) {
  std::vector<Statement> statements(1);
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) statements.back().words.push_back(std::exchange(word, {}));
  };
  while (!script.empty()) {
    const char first = script[0];
    const bool is_redirection = absl::EndsWith(word, ">") || absl::StartsWith(script, "&>");
    size_t size = 1;
    if (first == '\'' || first == '"') {
      size = std::min(script.find(first, 1), script.size() - 1) + 1;
      absl::StrAppend(&word, absl::StripSuffix(script.substr(1, size - 1), script.substr(0, 1)));
    } else if (first == '#' && word.empty()) {
      size = std::min(script.find('\n'), script.size());
    } else if (first == ' ' || first == '\t' || first == '\r' || absl::StartsWith(script, "\\\n")) {
      size = first == '\\' ? 2 : 1;
      end_word();
    } else if (first == ';' || first == '\n' || (first == '&' && !is_redirection) ||
               absl::StartsWith(script, "||")) {
      size = first == '|' || absl::StartsWith(script, "&&") ? 2 : 1;
      end_word();
      statements.back().is_background = first == '&' && size == 1;
      statements.emplace_back();
    } else {
      word += first;
    }
    script.remove_prefix(size);
  }
  end_word();
  return statements;
}

std::vector<Statement> StatementsOf(const yaml::Node& hook) {
  std::vector<std::string> command;
  for (const yaml::Node& word : hook["exec"]["command"].children) command.push_back(word.text);
  const std::span<const std::string> words = Unwrapped(command);
  if (Runs(words, {"sh", "ash", "bash", "dash", "ksh", "zsh"})) {
    for (size_t i = 1; i + 1 < words.size() && words[i].find('/') == std::string::npos; ++i) {
      const bool is_switches = absl::StartsWith(words[i], "-") && !absl::StartsWith(words[i], "--");
      if (is_switches && absl::StrContains(words[i], 'c')) return SplitScript(words[i + 1]);
    }
  }
  return {{command}};
}

// An operand of sleep(1), such as 5, 0.5, 5s or 1m.
std::optional<double> SecondsIn(absl::string_view operand) {
  double unit = 1;
  for (const auto& [suffix, length] : {std::pair("s", 1), {"m", 60}, {"h", 3600}, {"d", 86400}}) {
    if (!absl::ConsumeSuffix(&operand, suffix)) continue;
    unit = length;
    break;
  }
  double count = 0;
  if (!absl::SimpleAtod(operand, &count) || !std::isfinite(count) || count < 0) return std::nullopt;
  return count * unit;
}

// Nothing if the statement does more than let time pass.
std::optional<double> SecondsIdle(const Statement& statement) {
  const std::span<const std::string> words = Unwrapped(statement.words);
  const auto has_effect = [](const std::string& word) {
    return word.find_first_of("$`<>|()") != std::string::npos;
  };
  if (std::ranges::any_of(words, has_effect)) return std::nullopt;
  // The kubelet discards what a hook prints.
  if (words.empty() || Runs(words, {"true", ":", "exit", "set", "echo"})) return 0;
  if (!Runs(words, {"sleep"}) || words.size() < 2) return std::nullopt;
  double sum = 0;
  for (const std::string& operand : words.subspan(1)) {
    const std::optional<double> length = SecondsIn(operand);
    if (!length) return std::nullopt;
    sum += *length;
  }
  return sum;
}

}  // namespace

std::optional<std::chrono::seconds> SleepOf(const yaml::Node& hook) {
  const auto is_idle = [](const Statement& each) { return SecondsIdle(each).has_value(); };
  const bool only_sleeps =
      !hook["sleep"].is_null() || (!hook["exec"]["command"].children.empty() &&
                                   std::ranges::all_of(StatementsOf(hook), is_idle));
  return only_sleeps ? std::optional(FirstSleepOf(hook)) : std::nullopt;
}

std::chrono::seconds FirstSleepOf(const yaml::Node& hook) {
  if (!hook["sleep"].is_null()) return std::chrono::seconds(hook["sleep"]["seconds"].number());
  double sum = 0;
  for (const Statement& statement : StatementsOf(hook)) {
    const std::optional<double> length = SecondsIdle(statement);
    if (!length) break;
    sum += *length;
  }
  return std::chrono::seconds(static_cast<int64_t>(std::ceil(std::min(sum, kLongestSleepSeconds))));
}

bool OnlyAsksIfDrained(const yaml::Node& hook, int64_t admin_port) {
  const yaml::Node& get = hook["httpGet"];
  return get["path"].text == "/drained" && get["port"].number() == admin_port;
}

bool WaitsForDrainFirst(const yaml::Node& hook, int64_t admin_port) {
  const std::string url_end = absl::StrCat(":", admin_port, "/drained");
  for (const Statement& statement : StatementsOf(hook)) {
    if (SecondsIdle(statement)) continue;
    return !statement.is_background &&
           std::ranges::any_of(statement.words, [&url_end](const std::string& word) {
             return absl::StrContains(word, url_end);
           });
  }
  return false;
}

}  // namespace outrider::inject
