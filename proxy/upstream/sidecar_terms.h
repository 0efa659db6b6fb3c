// What two sidecars say to each other besides the traffic.
#pragma once

#include <string_view>

namespace outrider::upstream {

// The SNI of a handshake between sidecars is `PORT` and this. The port is the application's.
inline constexpr std::string_view kMeshMarkSuffix = ".mesh.outrider.internal";

// The SNI of a handshake that carries nothing, and only shows both ends' renewed certificates.
inline constexpr std::string_view kRenewalMark = "renewal.mesh.outrider.internal";

// A sidecar puts this field on its own error, so that the caller's can try another endpoint.
inline constexpr std::string_view kFateField = "Outrider-Fate";
inline constexpr std::string_view kUnsent =
    "unsent";  // The application saw nothing of the request.
inline constexpr std::string_view kUnanswered = "unanswered";  // It closed the connection on it.

}  // namespace outrider::upstream
