#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace outrider::rpc {

// What a request asks to upgrade to, to open a tunnel to a gRPC port. See TunnelDoor.
inline constexpr char kTunnelProtocol[] = "outrider-grpc";

// A way to a gRPC server that cannot be dialled: a local socket whose connections are carried
// there, with credentials that are in no file. Any thread may call the functions.
struct Detour {
  std::string socket_name;  // In the abstract namespace, without its leading zero byte.

  // PEM texts. The last two may be empty.
  std::string ca;
  std::string certificate;
  std::string key;

  // For each call. Empty for none.
  std::function<absl::StatusOr<std::string>()> read_token;

  // The error of a call that got no connection, given gRPC's words for it.
  std::function<absl::Status(const std::string&)> explain;
};

}  // namespace outrider::rpc
