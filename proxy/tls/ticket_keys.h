#pragma once

#include <openssl/evp.h>

#include <array>
#include <chrono>
#include <mutex>
#include <optional>

namespace outrider::tls {

// The keys under which OpenSSL seals session tickets. They exist only in memory, and each is
// forgotten after two periods, which bounds what a stolen one can decrypt. Thread-safe.
class TicketKeys {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // How long a key seals, and how long a ticket is good for.
  static constexpr std::chrono::seconds kPeriod = std::chrono::hours(2);

  TicketKeys() = default;
  TicketKeys(const TicketKeys&) = delete;
  TicketKeys& operator=(const TicketKeys&) = delete;
  ~TicketKeys();

  // Starts a new key if there is none or the current one's period is over.
  void Rotate(Time now);

  // These set up `cipher` and `mac` as SSL_CTX_set_tlsext_ticket_key_evp_cb(3) asks. The first
  // writes `name` and `iv`. They return false if there is no such key.
  bool PrepareToSeal(unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                     EVP_MAC_CTX* mac) const;
  bool PrepareToOpen(const unsigned char* name, const unsigned char* iv, EVP_CIPHER_CTX* cipher,
                     EVP_MAC_CTX* mac) const;

 private:
  struct Key {
    bool Prepare(const unsigned char* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                 bool seal) const;

    std::array<unsigned char, 16> name;
    std::array<unsigned char, 32> cipher_key;
    std::array<unsigned char, 32> mac_key;
  };

  mutable std::mutex mutex_;
  std::array<std::optional<Key>, 2> keys_;  // The current one, then the one before.
  Time rotated_;
};

}  // namespace outrider::tls
