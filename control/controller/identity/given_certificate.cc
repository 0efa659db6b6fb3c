#include "control/controller/identity/given_certificate.h"

#include <unistd.h>

#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "proxy/log/log.h"
#include "proxy/tls/credentials.h"

namespace outrider::identity {

std::optional<x509::KeyAndChain> GivenCertificate::Current(absl::Time now) {
  if (absl::AbsDuration(now - read_at_) >= absl::Seconds(1)) {
    read_at_ = now;
    absl::Status status = Reload();
    if (status.ok() && pair_ && now >= expiry_) {
      status = config::Invalid(paths_.certificate, ": expired at ", x509::Timestamp(expiry_));
    }
    if (!status.ok() && status != status_) {
      Log(Severity::kError, "--tls-cert cannot be used",
          {{"error", std::string(status.message())}});
    }
    status_ = status;
  }
  return now < expiry_ ? pair_ : std::nullopt;
}

absl::Status GivenCertificate::Reload() {
  if (access(paths_.certificate.c_str(), F_OK) != 0) {
    pair_.reset();
    return absl::OkStatus();
  }
  const absl::StatusOr<std::string> key = config::ReadBoundedFile(paths_.key);
  if (!key.ok()) return key.status();
  const absl::StatusOr<std::string> chain = config::ReadBoundedFile(paths_.certificate);
  if (!chain.ok()) return chain.status();
  const x509::KeyAndChain pair = {.key = *key, .chain = *chain};
  if (pair == pair_) return absl::OkStatus();
  // One pair that gRPC refused would take the controller's own with it.
  const auto loaded = tls::ServerCredentials::Load({{paths_}}, [&] {
    std::map<std::string, std::string> texts = {{paths_.key, pair.key},
                                                {paths_.certificate, pair.chain}};
    return texts;
  });
  if (!loaded.ok()) return loaded.status();
  pair_ = pair;
  expiry_ = absl::FromUnixSeconds((*loaded)->Expiries().front().unix_seconds);
  return absl::OkStatus();
}

}  // namespace outrider::identity
