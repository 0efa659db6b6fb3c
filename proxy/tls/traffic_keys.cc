#include "proxy/tls/traffic_keys.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "proxy/tls/openssl.h"

namespace outrider::tls {
namespace {

size_t KeySize(Cipher cipher) { return cipher == Cipher::kAes128Gcm ? 16 : 32; }

// Every suite that we allow pairs AES-256 with SHA-384, and the others with SHA-256.
OSSL_PARAM DigestOf(Cipher cipher) {
  const char* name = cipher == Cipher::kAes256Gcm ? "SHA384" : "SHA256";
  return OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, const_cast<char*>(name), 0);
}

OSSL_PARAM Octets(const char* name, const void* bytes, size_t size) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<void*>(bytes), size);
}

// HKDF-Expand-Label with an empty context (RFC 8446 §7.1).
bool ExpandLabel(Cipher cipher, const TrafficKeys& keys, std::string_view label,
                 std::span<uint8_t> out) {
  static EVP_KDF* const hkdf = EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_HKDF, nullptr);
  std::array<char, 32> info = {0, static_cast<char>(out.size()), static_cast<char>(label.size())};
  std::ranges::copy(label, info.begin() + 3);
  int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
  const std::array parameters = {
      DigestOf(cipher), OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
      Octets(OSSL_KDF_PARAM_KEY, keys.secret.data(), keys.secret_size),
      Octets(OSSL_KDF_PARAM_INFO, info.data(), 4 + label.size()), OSSL_PARAM_construct_end()};
  const Owned<EVP_KDF_CTX> context(EVP_KDF_CTX_new(hkdf));
  return context && EVP_KDF_derive(context.get(), out.data(), out.size(), parameters.data()) == 1;
}

// RFC 8446 §7.3.
bool DeriveFromSecret(Cipher cipher, TrafficKeys& keys) {
  return keys.secret_size > 0 &&
         ExpandLabel(cipher, keys, "tls13 key", {keys.key.data(), KeySize(cipher)}) &&
         ExpandLabel(cipher, keys, "tls13 iv", keys.iv);
}

// RFC 5246 §6.3. GCM has four bytes of IV (RFC 5288 §3), and ChaCha20 twelve (RFC 7905 §2).
bool DeriveFromMasterSecret(const SSL* ssl, Cipher cipher, TrafficKeys& client,
                            TrafficKeys& server) {
  static EVP_KDF* const prf = EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_PRF, nullptr);
  constexpr std::string_view kLabel = "key expansion";
  std::array<uint8_t, kLabel.size() + 2 * size_t{SSL3_RANDOM_SIZE}> seed;
  uint8_t* const randoms = std::ranges::copy(kLabel, seed.data()).out;
  SSL_get_server_random(ssl, randoms, SSL3_RANDOM_SIZE);
  SSL_get_client_random(ssl, randoms + SSL3_RANDOM_SIZE, SSL3_RANDOM_SIZE);
  std::array<uint8_t, SSL_MAX_MASTER_KEY_LENGTH> master;
  const size_t size =
      SSL_SESSION_get_master_key(SSL_get0_session(ssl), master.data(), master.size());
  const std::array parameters = {
      DigestOf(cipher), Octets(OSSL_KDF_PARAM_SECRET, master.data(), size),
      Octets(OSSL_KDF_PARAM_SEED, seed.data(), seed.size()), OSSL_PARAM_construct_end()};
  std::array<uint8_t, 2 * (sizeof(TrafficKeys::Key) + sizeof(TrafficKeys::Nonce))> block = {};
  const Owned<EVP_KDF_CTX> context(EVP_KDF_CTX_new(prf));
  const bool derived =
      context && EVP_KDF_derive(context.get(), block.data(), block.size(), parameters.data()) == 1;
  const uint8_t* next = block.data();
  for (TrafficKeys* keys : {&client, &server}) {
    next = std::ranges::copy_n(next, static_cast<int>(KeySize(cipher)), keys->key.begin()).in;
  }
  for (TrafficKeys* keys : {&client, &server}) {
    next = std::ranges::copy_n(next, cipher == Cipher::kChaCha20Poly1305 ? 12 : 4, keys->iv.begin())
               .in;
  }
  OPENSSL_cleanse(master.data(), master.size());
  OPENSSL_cleanse(block.data(), block.size());
  return derived;
}

ConnectionKeys& KeysOf(const SSL* ssl) {
  return *static_cast<ConnectionKeys*>(SSL_get_app_data(ssl));
}

// The key log is OpenSSL's one way to tell TLS 1.3's secrets. It writes each as it begins to use
// it, as "LABEL CLIENT_RANDOM SECRET" with the last two in hexadecimal.
void OnKeyLogLine(const SSL* ssl, const char* text) {
  const std::string_view line = text;
  const bool servers = line.starts_with("SERVER_TRAFFIC_SECRET_0 ");
  if (!servers && !line.starts_with("CLIENT_TRAFFIC_SECRET_0 ")) return;
  TrafficKeys& keys = servers == KeysOf(ssl).server ? KeysOf(ssl).write : KeysOf(ssl).read;
  size_t size = 0;
  OPENSSL_hexstr2buf_ex(keys.secret.data(), keys.secret.size(), &size, text + line.rfind(' ') + 1,
                        '\0');
  keys.secret_size = static_cast<uint8_t>(size);
  keys.sequence = 0;
}

// RFC 6066 §4.
uint16_t MaxFragmentOf(const SSL* ssl) {
  const int code = SSL_SESSION_get_max_fragment_length(SSL_get0_session(ssl));
  const bool limited =
      code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
  return limited ? 256 << code : SSL3_RT_MAX_PLAIN_LENGTH;
}

// OpenSSL itself uses the final keys, for session tickets or for TLS 1.2's Finished.
void OnMessage(int writing, int /*version*/, int kind, const void* bytes, size_t size, SSL* ssl,
               void* /*unused*/) {
  if (writing != 0 && kind == SSL3_RT_HANDSHAKE &&
      *static_cast<const uint8_t*>(bytes) == SSL3_MT_NEWSESSION_TICKET) {
    KeysOf(ssl).ticket_records += (size + MaxFragmentOf(ssl) - 1) / MaxFragmentOf(ssl);
  }
  if (kind != SSL3_RT_HEADER) return;
  TrafficKeys& keys = writing != 0 ? KeysOf(ssl).write : KeysOf(ssl).read;
  const bool changes_keys = *static_cast<const uint8_t*>(bytes) == SSL3_RT_CHANGE_CIPHER_SPEC &&
                            SSL_version(ssl) == TLS1_2_VERSION;
  keys.sequence = changes_keys ? 0 : keys.sequence + 1;
}

}  // namespace

TrafficKeys::~TrafficKeys() {
  OPENSSL_cleanse(secret.data(), secret.size());
  OPENSSL_cleanse(key.data(), key.size());
}

bool TrafficKeys::Update(Cipher cipher) {
  sequence = 0;
  return ExpandLabel(cipher, *this, "tls13 traffic upd", {secret.data(), secret_size}) &&
         DeriveFromSecret(cipher, *this);
}

void ConnectionKeys::Enable(SSL_CTX* context) {
  SSL_CTX_set_keylog_callback(context, OnKeyLogLine);
  SSL_CTX_set_msg_callback(context, OnMessage);
}

void ConnectionKeys::Follow(SSL* ssl) {
  server = SSL_is_server(ssl) == 1;
  SSL_set_app_data(ssl, this);
}

// Under the final keys, TLS 1.3 has sent only the server's tickets, and TLS 1.2 each side's
// Finished, which a peer may have cut into several records.
bool ConnectionKeys::HasSoundCounts(const SSL* ssl) const {
  if (SSL_version(ssl) != TLS1_3_VERSION) return write.sequence == 1 && read.sequence >= 1;
  return write.sequence == ticket_records && read.sequence == 0;
}

bool ConnectionKeys::TakeOver(SSL* ssl) {
  switch (SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(ssl))) {
    case NID_aes_128_gcm:
      cipher = Cipher::kAes128Gcm;
      break;
    case NID_aes_256_gcm:
      cipher = Cipher::kAes256Gcm;
      break;
    case NID_chacha20_poly1305:
      cipher = Cipher::kChaCha20Poly1305;
      break;
    default:
      return false;
  }
  max_fragment = MaxFragmentOf(ssl);
  tls13 = SSL_version(ssl) == TLS1_3_VERSION;
  if (tls13) return DeriveFromSecret(cipher, read) && DeriveFromSecret(cipher, write);
  return DeriveFromMasterSecret(ssl, cipher, server ? read : write, server ? write : read);
}

}  // namespace outrider::tls
