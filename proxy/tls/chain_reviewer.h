#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proxy/tls/pem_supplier.h"

namespace outrider::tls {

// Tells whether peers that another library's handshake once verified are still trusted, by the CA
// file as it is now. Thread-safe. It may block on the disk, so no worker may call it.
class ChainReviewer {
 public:
  enum class Peers : bool { kClients, kServers };

  // What the trust in one peer rested on at its last review.
  struct Basis {
    int64_t expiry = 0;
    std::array<unsigned char, 32> anchor = {};
  };

  // Fails with InvalidArgument, naming the file and the cause. With a `supplier`, `ca` is the name
  // of one of its texts.
  static absl::StatusOr<std::unique_ptr<ChainReviewer>> Start(
      const std::string& ca, Peers peers, const PemSupplier& supplier = nullptr);
  ~ChainReviewer();

  // `pem` gives the peer's certificate and then its chain. It is called only if `basis` no longer
  // holds.
  bool Trusts(absl::FunctionRef<std::string()> pem, Basis& basis);

 private:
  struct State;  // Keeps OpenSSL's headers out of this one.

  explicit ChainReviewer(std::unique_ptr<State> state);

  const std::unique_ptr<State> state_;
};

}  // namespace outrider::tls
