#pragma once

namespace outrider {

// A sidecar's stream is nearly always idle, and gRPC would have OpenSSL keep 67 KiB of buffers for
// it, with no setting to change that. This must come before any other use of OpenSSL.
void ShrinkTlsBuffers();

}  // namespace outrider
