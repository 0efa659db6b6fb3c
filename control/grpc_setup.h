// What the control API's server and client both need of gRPC.
#pragma once

#include <string>

#include "proxy/net/address.h"

namespace outrider {

// Sends gRPC's own diagnostics to the log, at debug level: whatever matters in them also comes back
// as a status.
void LogGrpcDiagnostics();

// `address` in gRPC's spelling. No host becomes `default_host`.
std::string ToGrpcAddress(const AddressText& address, const std::string& default_host);

}  // namespace outrider
