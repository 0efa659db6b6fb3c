#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "proxy/buffer/chain.h"
#include "proxy/tls/traffic_keys.h"

namespace outrider::tls {

// A connection's records once its handshake is complete (RFC 8446 §5, RFC 5246 §6.2). They pass
// straight from one chain to the other through OpenSSL's ciphers. OpenSSL's own record layer would
// copy each of them two or three times, and keep 14 KiB for an idle connection.
class RecordLayer {
 public:
  // What ends the reading of records.
  struct Alert {
    uint8_t description;  // RFC 8446 §6.
    bool from_peer;       // Or else the peer has earned it, and has yet to be sent it.
  };

  ~RecordLayer();

  // To be filled in before any other call.
  ConnectionKeys& keys() { return keys_; }

  // Takes the whole records at the front of `wire`, up to any alert, and appends their data to
  // `plaintext`.
  std::optional<Alert> Open(Chain& wire, Chain& plaintext);

  // Moves `size` bytes to `wire`, in records as full as they can be. False if OpenSSL fails.
  [[nodiscard]] bool Seal(Chain& plaintext, size_t size, Chain& wire);
  [[nodiscard]] bool SealAlert(uint8_t description, Chain& wire);

 private:
  using Header = std::array<char, 5>;

  // What a record held.
  struct Content {
    uint8_t type = 0;
    std::string_view bytes;
  };

  size_t explicit_nonce_size() const;
  size_t overhead() const;
  size_t StoredSize(size_t size) const;
  std::span<const char> AdditionalData(const Header& header, uint64_t sequence, size_t size,
                                       std::array<char, 13>& room) const;
  std::optional<Content> Unprotect(const Header& header, size_t size, Chain& wire, char* out);
  std::optional<Alert> Consider(Content content);
  std::optional<Alert> ReadMessages(std::string_view bytes);
  bool SealRecords(uint8_t type, Chain& plaintext, size_t size, Chain& wire);

  ConnectionKeys keys_;
  // The start of a handshake message, which may span records, and what is left of an ignored one.
  std::array<uint8_t, 5> message_ = {};
  uint8_t message_size_ = 0;
  uint8_t idle_records_ = 0;  // In a row, with no data.
  bool owes_key_update_ = false;
  uint32_t ignored_ = 0;
  uint32_t earned_key_updates_ = 0;
};

}  // namespace outrider::tls
