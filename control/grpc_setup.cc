#include "control/grpc_setup.h"

#include <grpc/support/log.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "proxy/log/log.h"

namespace outrider {

void LogGrpcDiagnostics() {
  gpr_set_log_function([](gpr_log_func_args* event) {
    LogThrottled(Severity::kDebug, "grpc", {{"detail", event->message}});
  });
}

std::string ToGrpcAddress(const AddressText& address, const std::string& default_host) {
  if (!address.unix_path.empty()) {
    // gRPC reads it as a URI.
    return "unix:" +
           absl::StrReplaceAll(address.unix_path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  }
  const std::string& host = address.host.empty() ? default_host : address.host;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", address.port)
                                      : absl::StrCat(host, ":", address.port);
}

}  // namespace outrider
