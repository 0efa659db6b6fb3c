#include "control/kube/json.h"

#include "absl/strings/numbers.h"

namespace outrider::kube {
namespace {

void DropDeeperThan(int levels, Json& json) {
  if (!json.is_structured()) return;
  if (levels == 0) {
    json = nullptr;
    return;
  }
  for (Json& child : json) DropDeeperThan(levels - 1, child);
}

template <typename T>
const T& ValueOrEmpty(const Json& json) {
  static const T& empty = *new T();
  const T* value = json.get_ptr<const T*>();
  return value != nullptr ? *value : empty;
}

}  // namespace

absl::StatusOr<Json> ParseJson(absl::string_view text) {
  // The library parses and destroys without recursion, but copies and prints with it.
  Json json = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) return absl::DataLossError("it is not JSON");
  DropDeeperThan(kMaxJsonDepth, json);
  return json;
}

std::string FormatJson(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

const Json& FieldAt(const Json& json, FieldPath path) {
  static const Json& null = *new Json();
  const Json* at = &json;
  for (const char* key : path) {
    const auto found = at->find(key);
    if (found == at->end()) return null;
    at = &*found;
  }
  return *at;
}

const std::string& TextAt(const Json& json, FieldPath path) {
  return ValueOrEmpty<std::string>(FieldAt(json, path));
}

const Json::array_t& ArrayAt(const Json& json, FieldPath path) {
  return ValueOrEmpty<Json::array_t>(FieldAt(json, path));
}

const Json::object_t& ObjectAt(const Json& json, FieldPath path) {
  return ValueOrEmpty<Json::object_t>(FieldAt(json, path));
}

int64_t IntegerAt(const Json& json, FieldPath path) {
  const Json& field = FieldAt(json, path);
  return field.is_number_integer() ? field.get<int64_t>() : 0;
}

bool IsTrueAt(const Json& json, FieldPath path) {
  const Json& field = FieldAt(json, path);
  return field.is_boolean() && field.get<bool>();
}

Json& MakeField(Json& json, FieldPath path) {
  Json* at = &json;
  for (const char* key : path) {
    if (!at->is_object()) *at = Json::object();
    at = &(*at)[key];
  }
  return *at;
}

const std::string& ResourceVersionOf(const Json& object) {
  return TextAt(object, {"metadata", "resourceVersion"});
}

uint64_t VersionNumber(const std::string& resource_version) {
  uint64_t version = 0;
  return absl::SimpleAtoi(resource_version, &version) ? version : 0;
}

}  // namespace outrider::kube
