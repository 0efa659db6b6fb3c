#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "control/x509/certificate.h"

struct evp_pkey_st;

namespace outrider::x509 {

// A private key as a value. Copies share it, and any thread may use one.
class Key {
 public:
  // On the curve P-256.
  static absl::StatusOr<Key> Generate();

  // In PKCS #8, PKCS #1 or SEC 1. Errors never quote it.
  static absl::StatusOr<Key> Parse(absl::string_view pem);

  evp_pkey_st* native() const { return native_.get(); }
  const std::string& pem() const { return pem_; }

  bool BelongsTo(const Certificate& certificate) const;

  // A PKCS #10 request, in PEM, that asks for no name.
  absl::StatusOr<std::string> SigningRequest() const;

  bool operator==(const Key& other) const { return pem_ == other.pem_; }

 private:
  Key() = default;

  static absl::StatusOr<Key> Adopt(evp_pkey_st* native);

  std::shared_ptr<evp_pkey_st> native_;
  std::string pem_;
};

// A server's key, and its certificate followed by the issuers. Each is PEM.
struct KeyAndChain {
  bool operator==(const KeyAndChain&) const = default;

  std::string key;
  std::string chain;
};

}  // namespace outrider::x509
