#include "proxy/mesh/hello.h"

#include <gtest/gtest.h>
#include <openssl/ssl.h>

#include <string>

namespace outrider::mesh {
namespace {

using Kind = Hello::Kind;

// What OpenSSL sends to a server of that name.
std::string HelloTo(std::string name) {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL* ssl = SSL_new(context);
  BIO* sent = BIO_new(BIO_s_mem());
  SSL_set_bio(ssl, BIO_new(BIO_s_mem()), sent);
  if (!name.empty()) SSL_set_tlsext_host_name(ssl, name.data());
  SSL_connect(ssl);
  std::string hello(BIO_ctrl_pending(sent), '\0');
  BIO_read(sent, hello.data(), static_cast<int>(hello.size()));
  SSL_free(ssl);
  SSL_CTX_free(context);
  return hello;
}

TEST(Hello, OfASidecarNamesTheApplicationsPort) {
  const Hello hello = Hello::Read(HelloTo("5432.mesh.outrider.internal"));
  EXPECT_EQ(hello.kind, Kind::kSidecar);
  EXPECT_EQ(hello.port, 5432);
  EXPECT_EQ(Hello::Read(HelloTo("renewal.mesh.outrider.internal")).kind, Kind::kRenewal);
}

TEST(Hello, WithAnyOtherNameIsForTheApplication) {
  for (const char* name : {"", "shop.example", "0.mesh.outrider.internal", "80.example",
                           "65536.mesh.outrider.internal", "80.mesh.outrider.internal.example"}) {
    EXPECT_EQ(Hello::Read(HelloTo(name)).kind, Kind::kOther) << name;
  }
  EXPECT_EQ(Hello::Read("\x16x").kind, Kind::kOther);
}

TEST(Hello, IsPartialUntilItsRecordIsWhole) {
  const std::string whole = HelloTo("80.mesh.outrider.internal");
  for (size_t size = 1; size < whole.size(); ++size) {
    ASSERT_EQ(Hello::Read(whole.substr(0, size)).kind, Kind::kPartial) << size;
  }
}

}  // namespace
}  // namespace outrider::mesh
