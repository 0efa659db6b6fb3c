// Messages as JSON text and back, by protobuf's mapping. Kubernetes and the state directory both
// hold policies in that form.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace outrider::fleet {

std::string ToJson(const google::protobuf::Message& message);

enum class UnknownFields : bool { kRefuse, kIgnore };

// Text that does not fit the message is DataLoss.
absl::Status FromJson(const std::string& text, UnknownFields unknown,
                      google::protobuf::Message& message);

}  // namespace outrider::fleet
