#include "control/yaml/splice.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "control/yaml/emitter.h"

namespace outrider::yaml {
namespace {

// What becomes of one child. `was` is null if it is added, and `now` is null if it is removed.
struct Step {
  const Node* was;
  const Node* now;
};

// Pairs the entries of two mappings by key. One that came from `<<` is not written in this mapping,
// so a change to it counts as an addition.
std::vector<Step> AlignEntries(const Node& was, const Node& now) {
  const auto find = [](const auto& index, const std::string& key) {
    const auto entry = index.find(key);
    return entry != index.end() ? entry->second : nullptr;
  };
  const auto old_entries = was.Index();
  const auto new_entries = now.Index();
  std::vector<Step> steps;
  for (const Node& entry : was.children) {
    const bool merged_in = entry.key_begin < was.begin;
    if (!merged_in && &entry == find(old_entries, entry.key)) {
      steps.push_back({&entry, find(new_entries, entry.key)});
    }
  }
  for (const Node& entry : now.children) {
    const Node* old = find(old_entries, entry.key);
    if (old == nullptr || (old->key_begin < was.begin && *old != entry)) {
      steps.push_back({nullptr, &entry});
    }
  }
  return steps;
}

// Pairs the items of two lists, in order. Two match if they are equal or were read from one place.
std::vector<Step> AlignItems(std::span<const Node> was, std::span<const Node> now) {
  const auto holds = [](std::span<const Node> items, const Node& item) {
    return std::ranges::any_of(items, [&](const Node& other) {
      return (item.end != 0 && other.begin == item.begin && other.end == item.end) || other == item;
    });
  };
  std::vector<Step> steps;
  while (!was.empty() || !now.empty()) {
    Step step = {was.empty() ? nullptr : &was[0], now.empty() ? nullptr : &now[0]};
    if (step.was != nullptr && step.now != nullptr && !holds(now.first(1), was[0])) {
      if (holds(now, was[0])) {
        step.was = nullptr;
      } else if (holds(was, now[0])) {
        step.now = nullptr;
      }
    }
    was = was.subspan(step.was != nullptr ? 1 : 0);
    now = now.subspan(step.now != nullptr ? 1 : 0);
    steps.push_back(step);
  }
  return steps;
}

// Builds the new text from the old, one document at a time.
class Splicer {
 public:
  explicit Splicer(absl::string_view text)
      : text_(text), newline_(absl::StrContains(text, "\r\n") ? "\r\n" : "\n") {}

  // Takes the documents in order.
  void AddDocument(const Node& was, const Node& now, bool& rewritten) {
    if (was == now) return;
    notation_ = was.flow ? Notation::kJson : Notation::kYaml;
    const size_t begin = LineBegin(was.begin);
    const size_t end = LineEnd(End(was));
    edits_.clear();
    std::optional<std::string> text;
    if (ChangeWithin(was, now)) text = Apply(begin, end);
    // What was edited counts only if it reads back as it should, with the line end that follows.
    if (!text || Node::Parse(absl::StrCat(*text, text_.substr(end, 1))).value_or(Node()) != now) {
      const absl::string_view marker = absl::StartsWith(text_.substr(begin), "---") ? "---\n" : "";
      text = Indented(absl::StrCat(marker, Emit(now, notation_)), 0);
      rewritten = true;
    }
    absl::StrAppend(&result_, text_.substr(done_, begin - done_), *text);
    done_ = end;
  }

  std::string Finish() const { return absl::StrCat(result_, text_.substr(done_)); }

 private:
  struct Edit {
    size_t begin;
    size_t end;
    std::string text;
  };

  // Where the node ends, without the line ends that a block scalar takes in.
  size_t End(const Node& node) const {
    return text_.substr(0, node.end).find_last_not_of("\r\n") + 1;
  }

  size_t LineBegin(size_t at) const { return text_.substr(0, at).rfind('\n') + 1; }

  size_t LineEnd(size_t at) const {
    return std::min(text_.find_first_of("\r\n", at), text_.size());
  }

  size_t EndOfLineAbove(size_t at) const {
    const absl::string_view above = absl::StripSuffix(text_.substr(0, LineBegin(at)), "\n");
    return absl::StripSuffix(above, "\r").size();
  }

  // Where the child begins, with its key or its dash.
  size_t BeginIn(const Node& parent, const Node& child) const {
    if (parent.kind == Kind::kMapping) return child.key_begin;
    return parent.flow ? child.begin : text_.substr(0, child.begin).rfind('-');
  }

  std::string Indented(absl::string_view lines, size_t column) const {
    return absl::StrReplaceAll(lines, {{"\n", newline_ + std::string(column, ' ')}});
  }

  // The text for a new child, with its key or its dash.
  std::string Spell(const Node& parent, const Node& child, size_t column) const {
    Node holder = {.kind = parent.kind, .flow = parent.flow};
    holder.children.all().push_back(child);
    const std::string text = Emit(holder, notation_);
    return parent.flow ? text.substr(1, text.size() - 2) : Indented(text, column);
  }

  // Records the edits that turn the children of `was` into those of `now`. Returns false if `was`
  // must be replaced whole.
  bool ChangeWithin(const Node& was, const Node& now) {
    const bool is_alias = text_.substr(was.begin, 1) == "*";
    if (is_alias || was.kind != now.kind) return false;
    const std::vector<Step> steps = was.kind == Kind::kMapping
                                        ? AlignEntries(was, now)
                                        : AlignItems(was.children.all(), now.children.all());
    const auto stays = [](const Step& step) { return step.was != nullptr && step.now != nullptr; };
    const auto first_kept = std::ranges::find_if(steps, stays);
    if (first_kept == steps.end()) return false;
    const size_t first = BeginIn(was, *first_kept->was);
    // Brackets need no column, and one line of JSON may be the whole input.
    const size_t column = was.flow ? 0 : first - LineBegin(first);
    size_t previous_end = 0;
    for (auto step = steps.begin(); step != steps.end(); ++step) {
      if (step < first_kept) {
        Lead(was, *step, *std::ranges::find_if(step + 1, steps.end(), &Step::was)->was, column);
      } else if (step->was == nullptr) {
        const size_t at = was.flow ? previous_end : LineEnd(previous_end);
        const std::string gap = was.flow ? ", " : Indented("\n", column);
        edits_.push_back({at, at, gap + Spell(was, *step->now, column)});
      } else if (step->now == nullptr && was.flow) {
        edits_.push_back({previous_end, End(*step->was), ""});
      } else if (step->now == nullptr) {
        edits_.push_back({EndOfLineAbove(BeginIn(was, *step->was)), LineEnd(End(*step->was)), ""});
      } else if (*step->was != *step->now && !ChangeWithin(*step->was, *step->now)) {
        edits_.push_back(
            {BeginIn(was, *step->was), End(*step->was), Spell(was, *step->now, column)});
      }
      if (step->was != nullptr) previous_end = End(*step->was);
    }
    return true;
  }

  // Adds or takes away a child before the first that stays. `next` is the old one that follows it.
  void Lead(const Node& parent, const Step& step, const Node& next, size_t column) {
    const size_t at = BeginIn(parent, next);
    if (step.was != nullptr) {
      const size_t begin = BeginIn(parent, *step.was);
      const bool begins_line =
          !parent.flow && text_.find_first_not_of(' ', LineBegin(begin)) == begin;
      edits_.push_back(begins_line ? Edit{EndOfLineAbove(begin), LineEnd(End(*step.was)), ""}
                                   : Edit{begin, at, ""});
    } else if (parent.flow) {
      edits_.push_back({at, at, Spell(parent, *step.now, column) + ", "});
    } else {
      size_t above = EndOfLineAbove(at);  // Comments stay with the item under them.
      while (above > 0 &&
             absl::StartsWith(absl::StripLeadingAsciiWhitespace(text_.substr(LineBegin(above))),
                              "#")) {
        above = EndOfLineAbove(above);
      }
      edits_.push_back({above, above, Indented("\n", column) + Spell(parent, *step.now, column)});
    }
  }

  std::optional<std::string> Apply(size_t begin, size_t end) const {
    std::string text;
    for (const Edit& edit : edits_) {
      if (edit.begin < begin || edit.end < edit.begin || edit.end > end) return std::nullopt;
      absl::StrAppend(&text, text_.substr(begin, edit.begin - begin), edit.text);
      begin = edit.end;
    }
    return absl::StrCat(text, text_.substr(begin, end - begin));
  }

  const absl::string_view text_;
  const std::string newline_;
  Notation notation_ = Notation::kYaml;
  std::vector<Edit> edits_;  // To the document at hand, in order.
  std::string result_;
  size_t done_ = 0;  // How many bytes of `text_` have gone into `result_`.
};

}  // namespace

std::string Splice(absl::string_view text, const std::vector<Node>& was,
                   const std::vector<Node>& now, bool& rewritten) {
  if (absl::StrContains(text, '\0')) {  // libyaml reads UTF-16 too, but the result is UTF-8.
    rewritten = true;
    std::string result;
    for (const Node& root : now)
      absl::StrAppend(&result, "---\n", Emit(root, Notation::kYaml), "\n");
    return result;
  }
  Splicer splicer(text);
  for (size_t i = 0; i < was.size(); ++i) splicer.AddDocument(was[i], now[i], rewritten);
  return splicer.Finish();
}

}  // namespace outrider::yaml
