#include "proxy/tls/chain_bio.h"

namespace outrider::tls {
namespace {

Session& SessionOf(BIO* bio) { return *static_cast<Session*>(BIO_get_data(bio)); }

int Read(BIO* bio, char* out, size_t size, size_t* copied) {
  Chain& received = SessionOf(bio).received();
  *copied = received.CopyTo({out, size});
  received.Drop(*copied);
  return *copied > 0 ? 1 : -1;
}

int Write(BIO* bio, const char* bytes, size_t size, size_t* written) {
  SessionOf(bio).sending().Append({bytes, size});
  *written = size;
  return 1;
}

// NOLINTNEXTLINE(google-runtime-int): OpenSSL's signature.
long Control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
  return command == BIO_CTRL_FLUSH ? 1 : 0;
}

BIO_METHOD* NewMethod() {
  BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "chains");
  if (method == nullptr) return nullptr;
  BIO_meth_set_read_ex(method, Read);
  BIO_meth_set_write_ex(method, Write);
  BIO_meth_set_ctrl(method, Control);
  return method;
}

}  // namespace

BIO* NewChainBio(Session& session) {
  static const BIO_METHOD* const method = NewMethod();
  BIO* bio = method != nullptr ? BIO_new(method) : nullptr;
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, &session);
  // An empty chain never means the end: only the transport can see that.
  BIO_set_retry_read(bio);
  return bio;
}

}  // namespace outrider::tls
