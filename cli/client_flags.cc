#include "cli/client_flags.h"

#include "api/plain_options.h"
#include "control/config/quantity.h"
#include "control/config/wording.h"

namespace outrider {

void AddClientTlsFlags(Command& command, const std::string& flag, rpc::ControlTarget& target) {
  tls::KeyPairFiles& pair = target.tls.client_certificate;
  command.AddFlag(flag + "-tls-ca FILE", "The CA that signed its certificate", target.tls.ca);
  command.AddFlag(flag + "-tls-server-name NAME", "Name to verify in place of ADDR's host",
                  target.server_name);
  command.AddFlag(flag + "-tls-cert FILE", "Client certificate to present", pair.certificate);
  command.AddFlag(flag + "-tls-key FILE", "Its key", pair.key);
}

absl::Status CheckClientTlsFlags(const std::string& flag, const rpc::ControlTarget& target) {
  const tls::KeyPairFiles& pair = target.tls.client_certificate;
  if (pair.certificate.empty() == pair.key.empty()) return absl::OkStatus();
  return config::Invalid(flag, "-tls-cert and ", flag, "-tls-key go together");
}

absl::Status ReadDurationFlag(const char* flag, const std::string& text,
                              google::protobuf::Duration& field) {
  const absl::StatusOr<Duration> duration = config::ParseDuration(text);
  if (duration.ok()) field = ToMessage(*duration);
  return config::About(flag, duration.status());
}

}  // namespace outrider
