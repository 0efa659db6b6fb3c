#include "control/config/fleet/message_json.h"

#include "google/protobuf/util/json_util.h"

namespace outrider::fleet {

std::string ToJson(const google::protobuf::Message& message) {
  std::string text;
  // It fails only on a time that no clock gives, or on some 30 levels of nesting, which
  // ValidateSpec and KubernetesApi keep out.
  google::protobuf::util::MessageToJsonString(message, &text);
  return text;
}

std::string ToJson(const std::string& text) {
  Json json;
  json.set_string_value(text);
  return ToJson(json);
}

absl::Status FromJson(const std::string& text, UnknownFields unknown,
                      google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kIgnore;
  const auto status = google::protobuf::util::JsonStringToMessage(text, &message, options);
  return status.ok() ? absl::OkStatus() : absl::DataLossError(std::string(status.message()));
}

const Json& Dig(const Json& json, std::initializer_list<const char*> keys) {
  const Json* at = &json;
  for (const char* key : keys) {
    const auto& fields = at->struct_value().fields();
    const auto found = fields.find(key);
    if (found == fields.end()) return Json::default_instance();
    at = &found->second;
  }
  return *at;
}

Json& Place(Json& json, std::initializer_list<const char*> keys) {
  Json* at = &json;
  for (const char* key : keys) at = &(*at->mutable_struct_value()->mutable_fields())[key];
  return *at;
}

}  // namespace outrider::fleet
