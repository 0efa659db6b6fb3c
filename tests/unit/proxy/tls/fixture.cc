#include "tests/unit/proxy/tls/fixture.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <iterator>

namespace outrider::tls {
namespace {

std::string NewDirectory() {
  std::string path = testing::TempDir() + "tls-XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr);
  return path;
}

void AddNames(X509* certificate, const std::vector<std::string>& names) {
  const Owned<GENERAL_NAMES> list(GENERAL_NAMES_new());
  for (const std::string& text : names) {
    GENERAL_NAME* name = GENERAL_NAME_new();
    if (std::isdigit(text.front()) != 0) {
      GENERAL_NAME_set0_value(name, GEN_IPADD, a2i_IPADDRESS(text.c_str()));
    } else {
      ASN1_IA5STRING* value = ASN1_IA5STRING_new();
      ASN1_STRING_set(value, text.data(), static_cast<int>(text.size()));
      GENERAL_NAME_set0_value(name, text.find(':') != std::string::npos ? GEN_URI : GEN_DNS, value);
    }
    sk_GENERAL_NAME_push(list.get(), name);
  }
  X509_add1_ext_i2d(certificate, NID_subject_alt_name, list.get(), 0, X509V3_ADD_DEFAULT);
}

}  // namespace

std::string ReadFile(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator(file), {}};
}

void WriteFile(const std::string& path, std::string_view text) { std::ofstream(path) << text; }

Peer::Peer(int version) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_security_level(context.get(), 0);
  SSL_CTX_set_min_proto_version(context.get(), version);
  SSL_CTX_set_max_proto_version(context.get(), version);
  ssl_.reset(SSL_new(context.get()));
  SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(ssl());
}

void Peer::Present(const Identity& identity) {
  SSL_use_cert_and_key(ssl(), identity.certificate.get(), identity.key.get(), nullptr, 1);
}

Progress Peer::Connect(const ServerCredentials& credentials) {
  server_ = credentials.NewSession();
  Progress progress = Progress::kNeedsInput;
  for (int flight = 0; flight < 4; ++flight) {
    SSL_do_handshake(ssl());
    ERR_clear_error();
    Exchange();
    progress = server_->Handshake();
    Exchange();
  }
  return progress;
}

void Peer::Exchange() {
  server_->received().Append(TakeCiphertext());
  for (const std::string_view bytes : server_->sending()) {
    BIO_write(SSL_get_rbio(ssl()), bytes.data(), static_cast<int>(bytes.size()));
  }
  server_->sending().Clear();
}

std::string Peer::TakeCiphertext() {
  std::string bytes(BIO_ctrl_pending(SSL_get_wbio(ssl())), '\0');
  BIO_read(SSL_get_wbio(ssl()), bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

void Peer::Write(std::string_view plaintext) {
  EXPECT_EQ(SSL_write(ssl(), plaintext.data(), static_cast<int>(plaintext.size())),
            plaintext.size());
}

std::string Peer::Read() {
  Exchange();
  std::string plaintext;
  std::array<char, 16384> room;
  for (size_t count = 0; SSL_read_ex(ssl(), room.data(), room.size(), &count) == 1;) {
    plaintext.append(room.data(), count);
  }
  return plaintext;
}

Ticket Peer::TakeTicket() {
  Read();
  // A copy, because OpenSSL spoils the session of a connection that ends without close_notify.
  return {SSL_SESSION_dup(SSL_get0_session(ssl())), SSL_SESSION_free};
}

bool Peer::WasServed(const Identity& identity) {
  const X509* served = SSL_get0_peer_certificate(ssl());
  return served != nullptr && X509_cmp(served, identity.certificate.get()) == 0;
}

TlsTest::TlsTest() : directory_(NewDirectory()), ca_(NewAuthority("root")), leaf_(Issue()) {}

TlsTest::~TlsTest() { std::filesystem::remove_all(directory_); }

Identity TlsTest::Issue(const CertificateRequest& request, const Identity* issuer) {
  Identity made = {.certificate = Owned<X509>(X509_new()),
                   .key = Owned<EVP_PKEY>(request.rsa_bits > 0
                                              ? EVP_RSA_gen(request.rsa_bits)
                                              : EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")),
                   .files = {.certificate = NewPath(), .key = NewPath()}};
  const Identity& signer = issuer != nullptr ? *issuer : made;
  X509* certificate = made.certificate.get();
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), serial_);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(request.common_name.data()),
                             static_cast<int>(request.common_name.size()), -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  X509_gmtime_adj(X509_getm_notBefore(certificate), -7200);
  X509_gmtime_adj(X509_getm_notAfter(certificate), request.seconds_left);
  X509_set_pubkey(certificate, made.key.get());
  if (!request.names.empty()) AddNames(certificate, request.names);
  BASIC_CONSTRAINTS constraints = {.ca = request.authority ? 0xff : 0};
  X509_add1_ext_i2d(certificate, NID_basic_constraints, &constraints, 1, X509V3_ADD_DEFAULT);
  EXPECT_GT(X509_sign(certificate, signer.key.get(), EVP_sha256()), 0);

  PEM_write_bio_X509(Owned<BIO>(BIO_new_file(made.files.certificate.c_str(), "w")).get(),
                     certificate);
  PEM_write_bio_PrivateKey(Owned<BIO>(BIO_new_file(made.files.key.c_str(), "w")).get(),
                           made.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return made;
}

std::shared_ptr<ServerCredentials> TlsTest::Serve(const ServerSettings& settings) {
  return ServerCredentials::Load(settings).value();
}

}  // namespace outrider::tls
