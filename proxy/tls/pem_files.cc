#include "proxy/tls/pem_files.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace outrider::tls {
namespace {

absl::Status Refuse(const std::string& path, const std::string& cause) {
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(path, ": ", cause));
}

absl::Status RefuseForErrno(const std::string& path) {
  return Refuse(path, std::generic_category().message(errno));
}

// Without a callback OpenSSL would prompt on the terminal.
int DeclinePassphrase(char* /*out*/, int /*size*/, int /*writing*/, void* asked) {
  *static_cast<bool*>(asked) = true;
  return -1;
}

}  // namespace

PemFiles::PemFiles(const PemSupplier& supplier) : supplied_(supplier != nullptr) {
  if (supplied_) contents_ = supplier();
}

PemFiles::~PemFiles() {
  for (auto& [path, text] : contents_) OPENSSL_cleanse(text.data(), text.size());
}

absl::Status PemFiles::Read(const std::string& path) {
  if (contents_.contains(path)) return absl::OkStatus();
  if (supplied_) return Refuse(path, "has not been supplied");
  // O_NONBLOCK, or opening a FIFO would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0) return RefuseForErrno(path);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat facts = {};
  if (fstat(file, &facts) != 0) return RefuseForErrno(path);
  if (!S_ISREG(facts.st_mode)) return Refuse(path, "not a regular file");
  if (std::cmp_greater(facts.st_size, kMaxFileSize)) {
    return Refuse(path, absl::StrCat("larger than ", kMaxFileSize >> 20, " MiB"));
  }
  std::string& text = contents_[path];
  text.resize(facts.st_size);
  size_t size = 0;
  while (size < text.size()) {
    const ssize_t count = read(file, text.data() + size, text.size() - size);
    if (count < 0) return RefuseForErrno(path);
    if (count == 0) break;
    size += count;
  }
  text.resize(size);
  return absl::OkStatus();
}

Sha256 PemFiles::Digest(const std::string& path) const { return Sha256Of(contents_.at(path)); }

absl::StatusOr<Owned<Certificates>> PemFiles::ParseCertificates(const std::string& path) {
  const Owned<BIO> input = Open(path);
  Owned<Certificates> certificates(sk_X509_new_null());
  int64_t expiry = INT64_MAX;
  bool encrypted = false;
  while (Owned<X509> next{
      PEM_read_bio_X509_AUX(input.get(), nullptr, DeclinePassphrase, &encrypted)}) {
    const std::optional<int64_t> not_after = ExpiryOf(*next);
    if (!not_after) return Refuse(path, "a certificate's expiry time is malformed");
    expiry = std::min(expiry, *not_after);
    if (X509_add_cert(certificates.get(), next.get(), X509_ADD_FLAG_UP_REF) != 1) break;
  }
  const int count = sk_X509_num(certificates.get());
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Refuse(path, absl::StrCat("certificate ", count + 1, " is damaged or cut short (",
                                     TakeOpenSslError(), ")"));
  }
  ERR_clear_error();
  if (count <= 0) return Refuse(path, "no PEM certificate (\"BEGIN CERTIFICATE\") found");
  expiries_[path] = expiry;
  return certificates;
}

absl::StatusOr<KeyPair> PemFiles::ParseKeyPair(const KeyPairFiles& paths) {
  absl::StatusOr<Owned<Certificates>> chain = ParseCertificates(paths.certificate);
  if (!chain.ok()) return chain.status();
  absl::StatusOr<Owned<EVP_PKEY>> key = ParseKey(paths.key);
  if (!key.ok()) return key.status();
  Owned<X509> leaf(sk_X509_shift(chain->get()));
  if (X509_check_private_key(leaf.get(), key->get()) != 1) {
    return Refuse(paths.key, absl::StrCat("the key does not match the first certificate in ",
                                          paths.certificate));
  }
  return KeyPair{.leaf = std::move(leaf), .chain = *std::move(chain), .key = *std::move(key)};
}

Owned<BIO> PemFiles::Open(const std::string& path) const {
  const std::string& text = contents_.at(path);
  return Owned<BIO>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

absl::StatusOr<Owned<EVP_PKEY>> PemFiles::ParseKey(const std::string& path) const {
  bool encrypted = false;
  Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Open(path).get(), nullptr, DeclinePassphrase, &encrypted));
  if (key != nullptr) return key;
  return Refuse(path, encrypted ? "the key is encrypted; decrypt it with `openssl pkey`"
                                : "no complete PEM private key (\"BEGIN PRIVATE KEY\") found");
}

}  // namespace outrider::tls
