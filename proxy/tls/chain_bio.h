#pragma once

#include <openssl/bio.h>

#include "proxy/tls/session.h"

namespace outrider::tls {

// A BIO that reads from `session.received()` and writes to `session.sending()`. A write always
// succeeds whole. Null if memory is short.
BIO* NewChainBio(Session& session);

}  // namespace outrider::tls
