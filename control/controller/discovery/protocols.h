#pragma once

#include "absl/strings/string_view.h"
#include "proxy/config/mesh.h"

namespace outrider::controller::discovery {

using Protocol = mesh::Destination::Protocol;

// What an `appProtocol` or a port's name says that the port speaks: a known word, in any case,
// alone or before a `-`.
Protocol ProtocolNamed(absl::string_view name);

}  // namespace outrider::controller::discovery
