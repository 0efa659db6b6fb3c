#pragma once

#include <cstdint>
#include <string_view>

namespace outrider::mesh {

// What a client's first bytes say of it, if they are read as a TLS ClientHello.
struct Hello {
  enum class Kind : uint8_t {
    kPartial,  // More bytes will tell. No hello that is understood is longer than one record.
    kOther,    // No hello, or one that is for the application.
    kSidecar,
    kRenewal,  // See `upstream::Renewal`.
  };

  static Hello Read(std::string_view start);

  Kind kind = Kind::kOther;
  uint16_t port = 0;  // For kSidecar: the application's.
};

}  // namespace outrider::mesh
