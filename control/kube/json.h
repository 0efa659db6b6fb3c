// JSON from the API server, read without exceptions: a field that is missing, or is of another
// type, reads as empty, zero or false.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

// Or a Json would convert to anything, a Status included.
#define JSON_USE_IMPLICIT_CONVERSIONS 0
#include <nlohmann/json.hpp>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace outrider::kube {

using Json = nlohmann::json;

// The keys that lead from an object to one of its fields.
using FieldPath = std::initializer_list<const char*>;

// A page of resources has about 15 levels.
inline constexpr int kMaxJsonDepth = 24;

// Objects and arrays deeper than kMaxJsonDepth read as null. The API server stores thousands of
// levels, and one such resource must neither overflow a stack nor make its whole list unreadable.
absl::StatusOr<Json> ParseJson(absl::string_view text);

// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string FormatJson(const Json& json);

// Null if there is no such field. The results point into `json`.
const Json& FieldAt(const Json& json, FieldPath path);
const std::string& TextAt(const Json& json, FieldPath path);
const Json::array_t& ArrayAt(const Json& json, FieldPath path);
const Json::object_t& ObjectAt(const Json& json, FieldPath path);

int64_t IntegerAt(const Json& json, FieldPath path);
bool IsTrueAt(const Json& json, FieldPath path);

// The field, to be assigned to. Whatever is on the way and is not an object is replaced by one.
Json& MakeField(Json& json, FieldPath path);

// An object's or a list's `resourceVersion`.
const std::string& ResourceVersionOf(const Json& object);

// Within one kind of resource, versions are numbers that rise (KEP-5504). Zero for any other text.
uint64_t VersionNumber(const std::string& resource_version);

}  // namespace outrider::kube
