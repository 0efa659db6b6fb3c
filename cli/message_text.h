// What `ctl` and `fleet` print alike.
#pragma once

#include <string>

#include "google/protobuf/message.h"
#include "google/protobuf/timestamp.pb.h"

namespace outrider {

// One line in protobuf's JSON mapping, with the fields named as in the schema.
std::string ToJsonLine(const google::protobuf::Message& message);

// In UTC, to the second.
std::string TimeText(const google::protobuf::Timestamp& time);

// For a table's cell, which an empty value would hide from tools that split at spaces.
std::string OrDash(const std::string& text);

}  // namespace outrider
