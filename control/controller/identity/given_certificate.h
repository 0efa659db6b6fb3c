#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "control/x509/key.h"
#include "proxy/config/tls_settings.h"

namespace outrider::identity {

// The certificate of `--tls-cert`, which a mesh's controller shows beside its own to the sidecars
// that trust only that. The files may come, go and change. For one thread at a time.
class GivenCertificate {
 public:
  explicit GivenCertificate(tls::KeyPairFiles paths) : paths_(std::move(paths)) {}

  // Empty if there are no such files, or they have expired. If they cannot be used, the last stay.
  std::optional<x509::KeyAndChain> Current(absl::Time now);

 private:
  absl::Status Reload();

  const tls::KeyPairFiles paths_;
  absl::Time read_at_ = absl::InfinitePast();
  absl::Status status_;
  std::optional<x509::KeyAndChain> pair_;
  absl::Time expiry_;
};

}  // namespace outrider::identity
