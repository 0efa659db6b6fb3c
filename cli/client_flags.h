// The flags by which a command calls a proxy's control API or a controller.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "cli/command.h"
#include "control/rpc/control_client.h"
#include "google/protobuf/duration.pb.h"

namespace outrider {

// `flag` is the one that gives the address, such as "--control". These are FLAG-tls-*.
void AddClientTlsFlags(Command& command, const std::string& flag, rpc::ControlTarget& target);

// Reads no file.
absl::Status CheckClientTlsFlags(const std::string& flag, const rpc::ControlTarget& target);

// Sets `field` to the value of `flag`.
absl::Status ReadDurationFlag(const char* flag, const std::string& text,
                              google::protobuf::Duration& field);

}  // namespace outrider
