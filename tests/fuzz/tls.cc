// A peer that has the keys sends any records. The first byte picks the version, the cipher and the
// role; then each record is a type, a length and that many bytes.
#include <openssl/ssl.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/tls/record_layer.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

using tls::RecordLayer;

// All keys are zeros.
void Prepare(tls::ConnectionKeys& keys, size_t mode) {
  keys.tls13 = (mode & 1) != 0;
  keys.server = (mode & 2) != 0;
  keys.cipher = static_cast<tls::Cipher>(mode / 4 % 3);
  keys.max_fragment = 512;
  keys.read.secret_size = keys.write.secret_size = keys.cipher == tls::Cipher::kAes256Gcm ? 48 : 32;
}

// With OpenSSL's cipher alone.
std::string Protect(tls::ConnectionKeys& keys, char type, std::string content) {
  const std::array ciphers = {EVP_aes_128_gcm(), EVP_aes_256_gcm(), EVP_chacha20_poly1305()};
  std::string sequence(8, '\0');
  tls::TrafficKeys::Nonce nonce = keys.write.iv;
  for (size_t i = 0; i < 8; ++i) {
    sequence[7 - i] = static_cast<char>(keys.write.sequence >> (8 * i));
    nonce[11 - i] ^= sequence[7 - i];
  }
  ++keys.write.sequence;
  if (keys.tls13) content += std::exchange(type, SSL3_RT_APPLICATION_DATA);
  const auto header = [type](size_t size) {
    return std::string{type, 3, 3, static_cast<char>(size >> 8), static_cast<char>(size)};
  };
  const bool explicit_nonce = !keys.tls13 && keys.cipher != tls::Cipher::kChaCha20Poly1305;
  const std::string start =
      explicit_nonce ? header(content.size() + 24) + sequence : header(content.size() + 16);
  const std::string additional = keys.tls13 ? start : sequence + header(content.size());
  const int size = static_cast<int>(content.size());
  content.resize(size + 16);
  auto* bytes = reinterpret_cast<uint8_t*>(content.data());
  EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
  int unused = 0;
  EVP_EncryptInit(context, ciphers[static_cast<size_t>(keys.cipher)], keys.write.key.data(),
                  nonce.data());
  EVP_EncryptUpdate(context, nullptr, &unused, reinterpret_cast<const uint8_t*>(additional.data()),
                    static_cast<int>(additional.size()));
  EVP_EncryptUpdate(context, bytes, &unused, bytes, size);
  EVP_EncryptFinal(context, bytes + size, &unused);
  EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, 16, bytes + size);
  EVP_CIPHER_CTX_free(context);
  return start + content;
}

}  // namespace

void Check(std::string_view input) {
  const size_t mode = TakeByte(input);
  RecordLayer records;
  tls::ConnectionKeys peer;
  Prepare(records.keys(), mode);
  Prepare(peer, mode);
  Chain wire;
  Chain plaintext;
  std::string sent;
  std::optional<RecordLayer::Alert> alert;
  while (!input.empty() && !alert) {
    const auto type = static_cast<char>(TakeByte(input));
    const size_t size = TakeByte(input);
    const std::string content(input.substr(0, size));
    input.remove_prefix(content.size());
    const std::string record = Protect(peer, type, content);
    for (const std::string_view piece : Pieces(record)) {
      wire.Append(piece);
      if (!alert) alert = records.Open(wire, plaintext);
    }
    if (alert) break;
    Require(wire.empty(), "a whole record is taken");
    if (records.keys().read.sequence == 0) Require(peer.write.Update(peer.cipher), "keys update");
    // A type of zero is padding, and the type is before it.
    const size_t end = type == 0 ? content.find_last_not_of('\0') : content.size();
    if ((type == 0 ? content[end] : type) == SSL3_RT_APPLICATION_DATA)
      sent += content.substr(0, end);
  }
  Require(!alert || alert->from_peer || alert->description != SSL_AD_BAD_RECORD_MAC,
          "an authentic record opens");
  RequireSame(plaintext.ToString(), sent, "the data before any alert arrives, and nothing else");

  RecordLayer other;
  Prepare(other.keys(), mode);
  wire.Clear();
  Require(records.Seal(plaintext, plaintext.size(), wire) && !other.Open(wire, plaintext),
          "our records open");
  RequireSame(plaintext.ToString(), sent, "our records hold what we sent");
}

}  // namespace outrider::fuzz
