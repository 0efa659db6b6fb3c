#include "k8s/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace outrider {
namespace {

// Whether some reader would take `text`, unquoted, for other than a string. Kubernetes reads
// YAML 1.1 (yaml.org/type), in which `on` is true and `0755` is 493.
bool LooksTyped(absl::string_view text) {
  constexpr auto kWords =
      std::to_array<absl::string_view>({"", "~", "=", "<<", "null", "y", "n", "yes", "no", "on",
                                        "off", "true", "false", ".inf", "-.inf", "+.inf", ".nan"});
  if (std::ranges::any_of(kWords, [&](auto word) { return absl::EqualsIgnoreCase(word, text); })) {
    return true;
  }
  return text.find_first_of("0123456789+-.") == 0 &&
         text.find_first_not_of("0123456789+-._: abcdefABCDEFxXoOtTZ") == absl::string_view::npos;
}

bool IsTyped(const YamlNode& node) {
  return node.style == YamlNode::Style::kPlain && LooksTyped(node.text);
}

const yaml_char_t* AsBytes(const std::string& text) {
  return reinterpret_cast<const yaml_char_t*>(text.c_str());
}

class Emitter {
 public:
  explicit Emitter(Notation notation) : json_(notation == Notation::kJson) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_output(&emitter_, Write, &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() { yaml_emitter_delete(&emitter_); }

  std::string Document(const Yaml& root) {
    Send(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    Send(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
    Node(root);
    Send(yaml_document_end_event_initialize, 1);
    return std::string(absl::StripSuffix(text_, "\n"));
  }

 private:
  static int Write(void* text, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  // Fails only for text that is not UTF-8, and ours has come through the parser or been checked.
  template <typename Initialize, typename... Arguments>
  void Send(Initialize initialize, Arguments... arguments) {
    yaml_event_t event;
    if (initialize(&event, arguments...) == 1) yaml_emitter_emit(&emitter_, &event);
  }

  // libyaml adds quotes where the syntax needs them.
  void Scalar(const std::string& text, bool typed, const std::string& tag) {
    const bool plain = typed || !(json_ || LooksTyped(text) || absl::StrContains(text, '\n'));
    Send(yaml_scalar_event_initialize, nullptr, tag.empty() ? nullptr : AsBytes(tag), AsBytes(text),
         static_cast<int>(text.size()), tag.empty(), tag.empty(),
         plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }

  void Node(const Yaml& node) {
    const bool flow = json_ || node.flow;
    if (node.is_null()) {
      Scalar("null", true, "");
    } else if (node.kind == Yaml::Kind::kScalar) {
      Scalar(node.text, node.typed, node.tag);
    } else if (node.kind == Yaml::Kind::kList) {
      Send(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      for (const Yaml& item : node.children) Node(item);
      Send(yaml_sequence_end_event_initialize);
    } else {
      Send(yaml_mapping_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
      for (const Yaml& entry : node.children) {
        Scalar(entry.key, entry.key_typed, "");
        Node(entry);
      }
      Send(yaml_mapping_end_event_initialize);
    }
  }

  const bool json_;
  yaml_emitter_t emitter_ = {};
  std::string text_;
};

}  // namespace

Yaml Yaml::From(const YamlNode& node) {
  Yaml value = {.kind = node.kind,
                .typed = IsTyped(node),
                .flow = node.style == YamlNode::Style::kFlow,
                .begin = node.begin,
                .end = node.end,
                .tag = node.tag,
                .text = node.kind == Kind::kNull ? "" : node.text};
  value.children.reserve(node.items.size() + node.entries.size());
  for (const YamlNode::Pointer& item : node.items) value.children.push_back(From(*item));
  for (const auto& [name, child] : node.entries) {
    Yaml& entry = value.children.emplace_back(From(*child));
    entry.key = name->text;
    entry.key_typed = IsTyped(*name);
    entry.key_begin = name->begin;
  }
  return value;
}

absl::StatusOr<Yaml> Yaml::Parse(absl::string_view text) {
  const absl::StatusOr<std::vector<YamlNode::Pointer>> roots = ParseDocuments(text);
  if (!roots.ok()) return roots.status();
  return roots->empty() ? Yaml() : From(*roots->front());
}

Yaml Yaml::Literal(absl::string_view text) { return Parse(text).value(); }

Yaml Yaml::String(absl::string_view text) {
  return {.kind = Kind::kScalar, .text = std::string(text)};
}

Yaml Yaml::Number(int64_t number) {
  return {.kind = Kind::kScalar, .typed = true, .text = std::to_string(number)};
}

int64_t Yaml::number(int64_t otherwise) const {
  int32_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : otherwise;
}

const Yaml& Yaml::operator[](absl::string_view name) const {
  static const Yaml kAbsent;
  const Yaml* entry = const_cast<Yaml*>(this)->Find(name);
  return entry != nullptr ? *entry : kAbsent;
}

Yaml* Yaml::Find(absl::string_view name) {
  if (kind != Kind::kMapping) return nullptr;
  const auto last = std::find_if(children.rbegin(), children.rend(),
                                 [name](const Yaml& entry) { return entry.key == name; });
  return last == children.rend() ? nullptr : &*last;
}

Yaml& Yaml::Ensure(absl::string_view name) {
  if (Yaml* entry = Find(name)) return *entry;
  kind = Kind::kMapping;
  return children.emplace_back(Yaml{.key = std::string(name)});
}

Yaml& Yaml::Set(absl::string_view name, Yaml value) {
  value.key = std::string(name);
  return Ensure(name) = std::move(value);
}

void Yaml::Erase(absl::string_view name) {
  std::erase_if(children, [name](const Yaml& entry) { return entry.key == name; });
}

void Yaml::EraseIfEmpty(absl::string_view name) {
  const Yaml& entry = (*this)[name];
  if (!entry.is_null() && entry.kind != Kind::kScalar && entry.children.empty()) Erase(name);
}

std::span<Yaml> Yaml::Items(absl::string_view name) {
  Yaml* list = Find(name);
  return list != nullptr && list->kind == Kind::kList ? list->children : std::span<Yaml>();
}

Yaml& Yaml::Append(Yaml item) {
  kind = Kind::kList;
  return children.emplace_back(std::move(item));
}

bool Yaml::operator==(const Yaml& other) const {
  if (kind != other.kind || children.size() != other.children.size()) return false;
  if (kind == Kind::kScalar) return text == other.text && typed == other.typed;
  const bool in_order = kind == Kind::kList ||
                        std::ranges::equal(children, other.children, {}, &Yaml::key, &Yaml::key);
  if (in_order) return children == other.children;
  return std::ranges::all_of(children, [&](const Yaml& entry) {
    const Yaml& counterpart = other[entry.key];
    return counterpart.key == entry.key && counterpart == (*this)[entry.key];
  });
}

std::string Emit(const Yaml& value, Notation notation) { return Emitter(notation).Document(value); }

}  // namespace outrider
