#include "proxy/tls/ticket_keys.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <openssl/rand.h>

#include <algorithm>
#include <string>

namespace outrider::tls {

TicketKeys::~TicketKeys() { OPENSSL_cleanse(keys_.data(), sizeof(keys_)); }

void TicketKeys::Rotate(Time now) {
  const std::scoped_lock lock(mutex_);
  auto& [current, previous] = keys_;
  if (current && now - rotated_ < kPeriod) return;
  previous = current;
  rotated_ = now;
  Key& key = current.emplace();
  if (RAND_priv_bytes(reinterpret_cast<unsigned char*>(&key), sizeof(key)) != 1) current.reset();
}

bool TicketKeys::PrepareToSeal(unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                               EVP_MAC_CTX* mac) const {
  if (RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1) return false;
  const std::scoped_lock lock(mutex_);
  const std::optional<Key>& key = keys_.front();
  if (!key) return false;
  std::ranges::copy(key->name, name);
  return key->Prepare(iv, cipher, mac, /*seal=*/true);
}

bool TicketKeys::PrepareToOpen(const unsigned char* name, const unsigned char* iv,
                               EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac) const {
  const std::scoped_lock lock(mutex_);
  for (const std::optional<Key>& key : keys_) {
    if (key && std::equal(key->name.begin(), key->name.end(), name)) {
      return key->Prepare(iv, cipher, mac, /*seal=*/false);
    }
  }
  return false;
}

bool TicketKeys::Key::Prepare(const unsigned char* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                              bool seal) const {
  std::string digest = OSSL_DIGEST_NAME_SHA2_256;
  const std::array parameters = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  return EVP_CipherInit_ex2(cipher, EVP_aes_256_cbc(), cipher_key.data(), iv, seal ? 1 : 0,
                            nullptr) == 1 &&
         EVP_MAC_init(mac, mac_key.data(), mac_key.size(), parameters.data()) == 1;
}

}  // namespace outrider::tls
