// A YAML value that can be edited and written out.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/yaml/tape.h"

namespace outrider {

// What is absent reads as null, and null becomes a mapping or a list when it is added to. Of two
// equal keys the last counts, as it does for kubectl.
struct Yaml {
  using Kind = YamlTape::Kind;

  // The items of a list, or the entries of a mapping. Those that were read stay on their tape until
  // they are first asked for, so what nobody looks into costs little to keep, copy and compare.
  class Children {
   public:
    Children() = default;
    Children(std::shared_ptr<const YamlTape> tape, const YamlTape::Node& parent);

    size_t size() const;
    bool empty() const { return size() == 0; }

    std::vector<Yaml>& all();
    const std::vector<Yaml>& all() const;
    auto begin() { return all().begin(); }
    auto end() { return all().end(); }
    auto begin() const { return all().begin(); }
    auto end() const { return all().end(); }

    // Leaves them on the tape, so a child lasts only for its visit.
    void Visit(absl::FunctionRef<void(const Yaml&)> visit) const;

    // Leaves both on their tapes. Only the order of a list counts.
    bool Equals(const Children& other, Kind kind) const;

   private:
    void Open() const;

    mutable std::shared_ptr<const YamlTape> tape_;  // Null once they are in `opened_`.
    const YamlTape::Node* parent_ = nullptr;
    mutable std::vector<Yaml> opened_;
  };

  // A list of the documents that are not empty. An error's message begins with "LINE:COLUMN: ".
  static absl::StatusOr<Yaml> ParseStream(absl::string_view text);
  static absl::StatusOr<Yaml> Parse(absl::string_view text);
  static Yaml Literal(absl::string_view text);  // For our own text, which must be valid.
  static Yaml String(absl::string_view text);
  static Yaml Number(int64_t number);

  bool is_null() const { return kind == Kind::kNull; }

  // These read a scalar as Kubernetes does. A number in quotes is decimal.
  int64_t number(int64_t otherwise = 0) const;
  bool is_true() const;
  bool is_false() const;

  const Yaml& operator[](absl::string_view name) const;
  std::map<absl::string_view, const Yaml*> Index() const;  // For many look-ups in one mapping.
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
  uint32_t key_begin = 0;  // These three are places in the text, and 0 for what was not read.
  uint32_t begin = 0;
  uint32_t end = 0;
  std::string key;  // In the mapping that holds it.
  std::string tag;
  std::string text;
  Children children;
};

// kJson is one line.
enum class Notation : uint8_t { kYaml, kJson };

// With no line end after its last line.
std::string Emit(const Yaml& value, Notation notation);

}  // namespace outrider
