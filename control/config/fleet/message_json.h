// Protobuf's JSON mapping, as Kubernetes and the state directory spell it.
#pragma once

#include <initializer_list>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/struct.pb.h"

namespace outrider::fleet {

using Json = google::protobuf::Value;

std::string ToJson(const google::protobuf::Message& message);

// `text` as a JSON string.
std::string ToJson(const std::string& text);

enum class UnknownFields : bool { kRefuse, kIgnore };

absl::Status FromJson(const std::string& text, UnknownFields unknown,
                      google::protobuf::Message& message);

// What those keys lead to. Where nothing is, the result reads as empty, zero or false.
const Json& Dig(const Json& json, std::initializer_list<const char*> keys);

// The same, to be set. Mappings are made on the way.
Json& Place(Json& json, std::initializer_list<const char*> keys);

}  // namespace outrider::fleet
