#include "control/config/fleet/message_json.h"

#include "google/protobuf/util/json_util.h"

namespace outrider::fleet {

std::string ToJson(const google::protobuf::Message& message) {
  std::string text;
  // It fails only on a time that no clock gives, or on some 30 levels of nesting, which
  // ValidateSpec and kube::ParseJson keep out.
  google::protobuf::util::MessageToJsonString(message, &text);
  return text;
}

absl::Status FromJson(const std::string& text, UnknownFields unknown,
                      google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kIgnore;
  const auto status = google::protobuf::util::JsonStringToMessage(text, &message, options);
  return status.ok() ? absl::OkStatus() : absl::DataLossError(std::string(status.message()));
}

}  // namespace outrider::fleet
