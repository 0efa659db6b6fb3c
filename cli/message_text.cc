#include "cli/message_text.h"

#include "absl/time/time.h"
#include "google/protobuf/util/json_util.h"

namespace outrider {

std::string ToJsonLine(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // It fails only on a duration beyond ten thousand years, which no reply holds.
  google::protobuf::util::MessageToJsonString(message, &json, options);
  return json + "\n";
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(time.seconds()),
                          absl::UTCTimeZone());
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

}  // namespace outrider
