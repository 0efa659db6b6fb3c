#include "proxy/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "proxy/tls/chain_bio.h"
#include "proxy/tls/client_identity.h"
#include "proxy/tls/openssl.h"

namespace outrider::tls {
namespace {

constexpr size_t kRecordSize = SSL3_RT_MAX_PLAIN_LENGTH;

}  // namespace

Session::Session(SSL* ssl) : ssl_(ssl) {
  BIO* bio = ssl != nullptr ? NewChainBio(*this) : nullptr;
  if (bio == nullptr) {
    Fail(Fault::Kind::kProtocol, TakeOpenSslError());
    return;
  }
  SSL_set_bio(ssl_, bio, bio);
}

Session::~Session() { SSL_free(ssl_); }

Session::Progress Session::Handshake(bool peer_left) {
  if (fault_ != nullptr) return Progress::kFailed;
  const bool server = SSL_is_server(ssl_) == 1;
  if (server && SSL_in_before(ssl_) == 1) {
    if (received_.empty()) return Progress::kNeedsInput;
    // No TLS record starts with a letter. OpenSSL's own test knows only five methods.
    if (absl::ascii_isalpha(received_.front().front())) {
      return Fail(Fault::Kind::kClearHttp, "the client sent clear HTTP to a TLS port");
    }
  }
  if (server && peer_left && AwaitsHello()) return Progress::kNeedsInput;
  if (SSL_do_handshake(ssl_) != 1) {
    return AwaitsInput() ? Progress::kNeedsInput : FailAsOpenSslSays();
  }
  // A server asks for a certificate only when it requires a valid one. A ticket carries it over.
  const X509* client = server ? SSL_get0_peer_certificate(ssl_) : nullptr;
  if (client != nullptr && client_identity_ == nullptr) {
    std::optional<std::string> identity = DescribeClient(*client);
    if (!identity) return FailAsOpenSslSays();
    client_identity_ = std::make_unique<std::string>(*std::move(identity));
  }
  return Progress::kDone;
}

Session::Progress Session::Decrypt(Chain& plaintext) {
  if (fault_ != nullptr) return Progress::kFailed;
  Progress progress = (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0 ? Progress::kDone
                                                                            : Progress::kNeedsInput;
  const size_t sending_before = sending_.size();
  size_t expected = received_.size();
  while (expected > 0 && progress == Progress::kNeedsInput) {
    bool full = false;
    plaintext.Fill(std::min(expected, BlockPool::kMaxCapacity), [&](std::span<char> room) {
      size_t filled = 0;
      progress = ReadRecords(room, filled);
      full = filled == room.size();
      return filled;
    });
    // A record that began in an earlier call can bring more than this call received.
    expected = full ? received_.size() + SSL_pending(ssl_) : 0;
  }
  received_.Clear();
  // In TLS 1.2 a read writes only to decline a renegotiation. That is a mere warning, which a peer
  // could draw without end, and RFC 9113 §9.2.1 makes the attempt an error.
  if (sending_.size() != sending_before && fault_ == nullptr &&
      SSL_version(ssl_) == TLS1_2_VERSION) {
    return Fail(Fault::Kind::kProtocol, "the peer tried to renegotiate");
  }
  return progress;
}

Session::Progress Session::ReadRecords(std::span<char> room, size_t& filled) {
  // Stopping at the last byte saves the read that would only report that there is no more.
  do {
    size_t count = 0;
    if (SSL_read_ex(ssl_, room.data() + filled, room.size() - filled, &count) != 1) {
      if (AwaitsInput()) break;
      // A fatal alert counts as a shutdown too, but it puts the state machine back "in init".
      const bool closed =
          (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0 && SSL_in_init(ssl_) == 0;
      return closed ? Progress::kDone : FailAsOpenSslSays();
    }
    filled += count;
  } while (filled < room.size() && !received_.empty());
  return Progress::kNeedsInput;
}

bool Session::Encrypt(Chain& plaintext, size_t limit) {
  if (fault_ != nullptr) return false;
  for (size_t left = std::min(limit, plaintext.size()); left > 0;) {
    const std::string_view front = plaintext.front();
    size_t size = front.size() >= left ? left : front.size() - (front.size() % kRecordSize);
    if (size > 0) {
      if (!WriteRecords(front.substr(0, size))) return false;
    } else {
      size = std::min(left, kRecordSize);
      if (!WriteGathered(plaintext, size)) return false;
    }
    plaintext.Drop(size);
    left -= size;
  }
  return true;
}

bool Session::WriteRecords(std::string_view bytes) {
  size_t written = 0;
  if (SSL_write_ex(ssl_, bytes.data(), bytes.size(), &written) == 1) return true;
  FailAsOpenSslSays();
  return false;
}

// A copy costs far less than the extra record that a slice's edge would otherwise make.
bool Session::WriteGathered(const Chain& plaintext, size_t size) {
  alignas(64) std::array<char, kRecordSize> record;
  return WriteRecords({record.data(), plaintext.CopyTo({record.data(), size})});
}

void Session::SendCloseNotify() {
  if (fault_ != nullptr || SSL_in_init(ssl_) == 1) return;
  if ((SSL_get_shutdown(ssl_) & SSL_SENT_SHUTDOWN) != 0) return;
  if (SSL_shutdown(ssl_) < 0) FailAsOpenSslSays();
}

bool Session::resumed() const { return SSL_session_reused(ssl_) == 1; }

std::string_view Session::alpn() const {
  if (ssl_ == nullptr) return {};
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

bool Session::AwaitsHello() const {
  const OSSL_HANDSHAKE_STATE state = SSL_get_state(ssl_);
  char unused = 0;
  // After a HelloRetryRequest the state is the same as after our Finished.
  return state == TLS_ST_BEFORE || state == TLS_ST_SR_CLNT_HELLO ||
         (state == TLS_ST_EARLY_DATA && SSL_get_finished(ssl_, &unused, 0) == 0);
}

// Unlike SSL_get_error, this does not need the thread's error queue cleared before every call.
bool Session::AwaitsInput() const {
  if (!received_.empty() || !SSL_want_read(ssl_)) return false;
  if (SSL_in_init(ssl_) == 0) return true;
  // The handshake code "wants to read" after any failed read, even a fatal one. It does clear the
  // queue as it starts.
  return ERR_peek_error() == 0 && (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) == 0;
}

Session::Progress Session::Fail(Fault::Kind kind, std::string text) {
  fault_ = std::make_unique<Fault>(Fault{.kind = kind, .text = std::move(text)});
  received_.Clear();
  return Progress::kFailed;
}

Session::Progress Session::FailAsOpenSslSays() {
  const int reason = ERR_GET_REASON(ERR_peek_last_error());
  std::string text = TakeOpenSslError();
  if (const auto verdict = SSL_get_verify_result(ssl_); verdict != X509_V_OK) {
    return Fail(Fault::Kind::kCertificate, absl::StrCat("the peer's certificate was refused: ",
                                                        X509_verify_cert_error_string(verdict)));
  }
  if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
    return Fail(Fault::Kind::kCertificate, "the peer sent no certificate");
  }
  if (reason == SSL_R_WRONG_VERSION_NUMBER) {
    text = "the peer sent something other than TLS";
  } else if (reason == 0) {
    text = "the peer broke off the handshake";
  } else if (reason > SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX) {
    text = absl::StrCat("the peer sent ", text);
  }
  return Fail(Fault::Kind::kProtocol, std::move(text));
}

}  // namespace outrider::tls
