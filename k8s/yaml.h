// A YAML value that can be edited and written out.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/config/document.h"

namespace outrider {

// What is absent reads as null, and null becomes a mapping or a list when it is added to. Of two
// equal keys the last counts, as it does for kubectl.
struct Yaml {
  using Kind = YamlNode::Kind;

  static Yaml From(const YamlNode& node);
  static absl::StatusOr<Yaml> Parse(absl::string_view text);
  static Yaml Literal(absl::string_view text);  // For our own text, which must be valid.
  static Yaml String(absl::string_view text);
  static Yaml Number(int64_t number);

  bool is_null() const { return kind == Kind::kNull; }
  int64_t number(int64_t otherwise = 0) const;

  const Yaml& operator[](absl::string_view name) const;
  Yaml* Find(absl::string_view name);
  Yaml& Ensure(absl::string_view name);
  Yaml& Set(absl::string_view name, Yaml value);
  void Erase(absl::string_view name);
  void EraseIfEmpty(absl::string_view name);

  // The items of the list called `name`, if there is one.
  std::span<Yaml> Items(absl::string_view name);
  Yaml& Append(Yaml item);

  // By meaning: neither style nor the order of keys counts.
  bool operator==(const Yaml& other) const;

  Kind kind = Kind::kNull;
  bool typed = false;  // A number, a boolean or the like, which quotes would make a string.
  bool flow = false;
  bool key_typed = false;
  uint32_t key_begin = 0;  // These three are as in YamlNode, and 0 for what was not read.
  uint32_t begin = 0;
  uint32_t end = 0;
  std::string key;  // In the mapping that holds it.
  std::string tag;
  std::string text;
  std::vector<Yaml> children;
};

// kJson is one line.
enum class Notation : uint8_t { kYaml, kJson };

// With no line end after its last line.
std::string Emit(const Yaml& value, Notation notation);

}  // namespace outrider
