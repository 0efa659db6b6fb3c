#include <gmock/gmock.h>
#include <openssl/pem.h>
#include <sys/stat.h>

#include <ctime>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/unit/proxy/tls/fixture.h"

namespace outrider::tls {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using Offer = ClientCredentials::Offer;

std::string LoadError(const ServerSettings& settings) {
  const absl::Status status = ServerCredentials::Load(settings).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

bool Serves(const ServerCredentials& credentials, const Identity& identity, std::string name = "",
            const char* signatures = nullptr) {
  bool served = true;
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    Peer peer(version);
    if (!name.empty()) SSL_set_tlsext_host_name(peer.ssl(), name.data());
    if (signatures != nullptr) SSL_set1_sigalgs_list(peer.ssl(), signatures);
    served &= peer.Connect(credentials) == Progress::kDone && peer.WasServed(identity);
  }
  return served;
}

TEST_F(TlsTest, LoadNamesAFileThatCannotBeRead) {
  const std::string path = NewPath();
  const ServerSettings settings = {{leaf_.files}, path};
  EXPECT_EQ(LoadError(settings), path + ": No such file or directory");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(LoadError(settings), path + ": not a regular file");
  std::filesystem::remove(path);
  WriteFile(path, "");
  EXPECT_THAT(LoadError(settings), StartsWith(path + ": no PEM certificate"));
  std::filesystem::resize_file(path, (4 << 20) + 1);
  EXPECT_EQ(LoadError(settings), path + ": larger than 4 MiB");
}

TEST_F(TlsTest, LoadSaysWhatIsWrongWithAPair) {
  const auto& [certificate, key] = leaf_.files;
  EXPECT_THAT(LoadError({}), HasSubstr("needs a certificate"));
  EXPECT_THAT(LoadError({{{certificate, ""}}}), HasSubstr("both"));
  EXPECT_THAT(LoadError({{{key, certificate}}}), StartsWith(key + ": no PEM certificate"));
  EXPECT_THAT(LoadError({{{certificate, certificate}}}), HasSubstr("no complete PEM private key"));
  EXPECT_EQ(LoadError({{{certificate, ca_.files.key}}}),
            ca_.files.key + ": the key does not match the first certificate in " + certificate);
  const Identity weak = Issue({.rsa_bits = 512});
  EXPECT_THAT(LoadError({{leaf_.files, weak.files}}),
              AllOf(StartsWith(weak.files.certificate), HasSubstr("too small")));
  WriteFile(certificate, ReadFile(certificate) + ReadFile(ca_.files.certificate).substr(0, 200));
  EXPECT_THAT(LoadError({{leaf_.files}}), StartsWith(certificate + ": certificate 2 is damaged"));
}

TEST_F(TlsTest, LoadRefusesAnEncryptedKeyInEitherFormat) {
  for (const auto write : {PEM_write_bio_PrivateKey, PEM_write_bio_PrivateKey_traditional}) {
    std::string passphrase = "secret";
    write(Owned<BIO>(BIO_new_file(leaf_.files.key.c_str(), "w")).get(), leaf_.key.get(),
          EVP_aes_128_cbc(), nullptr, 0, nullptr, passphrase.data());
    EXPECT_THAT(LoadError({{leaf_.files}}), StartsWith(leaf_.files.key + ": the key is encrypted"));
  }
}

TEST_F(TlsTest, LoadTakesFilesAsEditorsAndToolsSaveThem) {
  const auto windows = [](const std::string& path) {
    return "\xef\xbb\xbf" + absl::StrReplaceAll(ReadFile(path), {{"\n", "\r\n"}});
  };
  const std::string key = ReadFile(leaf_.files.key);
  const std::string certificate = ReadFile(leaf_.files.certificate);
  const std::string path = NewPath();
  for (const std::string& text :
       {windows(leaf_.files.key) + windows(leaf_.files.certificate),
        windows(leaf_.files.certificate) + windows(leaf_.files.key),
        "Bag Attributes\n" + certificate + "\n# the key\n" + key.substr(0, key.size() - 1),
        "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n" + key +
            certificate}) {
    WriteFile(path, text);
    EXPECT_TRUE(Serves(*Serve({{{path, path}}}), leaf_));
  }
}

TEST_F(TlsTest, ChoosesByExactNameThenWildcardThenOrder) {
  const Identity wildcard = Issue({.names = {"*.example.test"}});
  const Identity exact = Issue({.names = {"other.test", "API.example.test"}});
  const Identity legacy = Issue({.common_name = "old.test", .names = {}});
  const Identity late = Issue({.names = {"other.test"}});
  const auto credentials =
      Serve({{leaf_.files, wildcard.files, exact.files, legacy.files, late.files}});
  for (const char* name : {"api.example.test", "Api.Example.Test.", "other.test"}) {
    EXPECT_TRUE(Serves(*credentials, exact, name)) << name;
  }
  EXPECT_TRUE(Serves(*credentials, wildcard, "www.example.test"));
  EXPECT_TRUE(Serves(*credentials, legacy, "old.test"));
  for (const char* name : {"", "localhost", "example.test", "a.b.example.test", "leaf", "."}) {
    EXPECT_TRUE(Serves(*credentials, leaf_, name)) << name;
  }
}

TEST_F(TlsTest, ChoosesBetweenRsaAndEcdsaOnlyAmongCertificatesForTheName) {
  const Identity rsa = Issue({.rsa_bits = 2048});
  const Identity other = Issue({.names = {"other.test"}});
  const char* rsa_only = "RSA-PSS+SHA256:RSA+SHA256";
  const auto both = Serve({{rsa.files, leaf_.files}});
  EXPECT_TRUE(Serves(*both, leaf_));
  EXPECT_TRUE(Serves(*both, rsa, "", rsa_only));

  const auto named = Serve({{other.files, rsa.files, leaf_.files}});
  EXPECT_TRUE(Serves(*named, leaf_, "localhost"));
  EXPECT_TRUE(Serves(*named, rsa, "localhost", rsa_only));
  EXPECT_TRUE(Serves(*Serve({{rsa.files, other.files}}), rsa));
  EXPECT_TRUE(Serves(*Serve({{other.files, rsa.files}}), rsa, "localhost"));
}

TEST_F(TlsTest, AHalfWrittenPairKeepsTheOldOneAndIsLoggedOnce) {
  const auto credentials = Serve({{leaf_.files}});
  const Identity renewed = Issue();
  WriteFile(leaf_.files.certificate, ReadFile(renewed.files.certificate));
  testing::internal::CaptureStderr();
  for (int round = 0; round < 3; ++round) credentials->Refresh();
  const std::vector<std::string> lines =
      absl::StrSplit(testing::internal::GetCapturedStderr(), '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, testing::ElementsAre(HasSubstr("does not match")));
  EXPECT_EQ(credentials->reload_failures(), 3);
  EXPECT_TRUE(Serves(*credentials, leaf_));

  WriteFile(leaf_.files.key, ReadFile(renewed.files.key));
  credentials->Refresh();
  EXPECT_EQ(credentials->reload_failures(), 3);
  EXPECT_TRUE(Serves(*credentials, renewed));
}

TEST_F(TlsTest, ReloadsAFileWhoseSizeAndTimeAreUnchanged) {
  const std::string path = NewPath();
  const auto time = std::filesystem::last_write_time(leaf_.files.key);
  const auto install = [&](const Identity& identity) {
    std::string text = ReadFile(identity.files.certificate) + ReadFile(identity.files.key);
    text.resize(4096, '\n');
    WriteFile(path, text);
    std::filesystem::last_write_time(path, time);
  };
  install(leaf_);
  const auto credentials = Serve({{{path, path}}});
  const Identity renewed = Issue();
  install(renewed);
  credentials->Refresh();
  EXPECT_TRUE(Serves(*credentials, renewed));
}

TEST_F(TlsTest, TextsInMemoryServeAndAreRenewedAndWithdrawnAsFilesAre) {
  std::map<std::string, std::string> texts;
  const auto supply = [&](const Identity& own, const Identity& authority) {
    texts = {{"chain", ReadFile(own.files.certificate)},
             {"key", ReadFile(own.files.key)},
             {"roots", ReadFile(authority.files.certificate)}};
  };
  supply(leaf_, ca_);
  const auto credentials =
      ServerCredentials::Load({{{"chain", "key"}}, "roots"}, [&] { return texts; }).value();
  Peer first;
  first.Present(Issue());
  ASSERT_EQ(first.Connect(*credentials), Progress::kDone);
  EXPECT_TRUE(first.WasServed(leaf_));

  const Identity next_ca = NewAuthority("next");
  const Identity renewed = Issue({}, &next_ca);
  supply(renewed, next_ca);
  for (int reading = 0; reading < 3; ++reading) credentials->Refresh();
  Peer second;
  second.Present(renewed);
  ASSERT_EQ(second.Connect(*credentials), Progress::kDone);
  EXPECT_TRUE(second.WasServed(renewed));
  EXPECT_FALSE(first.server().IsStillTrusted());
}

TEST_F(TlsTest, ANameThatIsNotSuppliedIsNotSoughtOnTheDisk) {
  const auto nothing = [] { return std::map<std::string, std::string>(); };
  EXPECT_THAT(std::string(ServerCredentials::Load({{leaf_.files}}, nothing).status().message()),
              HasSubstr("has not been supplied"));
}

TEST_F(TlsTest, AFilesExpiryIsThatOfItsFirstCertificateToExpire) {
  const std::time_t before = std::time(nullptr);
  const Identity brief = Issue({.seconds_left = 60, .authority = true});
  const std::string& path = leaf_.files.certificate;
  WriteFile(path, ReadFile(path) + ReadFile(brief.files.certificate));
  const auto expiries = Serve({{leaf_.files, leaf_.files}})->Expiries();
  ASSERT_EQ(expiries.size(), 1);
  EXPECT_EQ(expiries[0].file, path);
  EXPECT_GE(expiries[0].unix_seconds, before + 60);
  EXPECT_LE(expiries[0].unix_seconds, std::time(nullptr) + 60);
}

class UpstreamTest : public TlsTest {
 protected:
  // What the client makes of it, once it has read all that the server sends.
  Progress Connect(const ClientSettings& ours, const ServerSettings& theirs,
                   const std::string& name, Offer offer = Offer::kHttp2AndHttp1) {
    client_ = ClientCredentials::Load(ours).value()->NewSession(name, offer);
    server_ = Serve(theirs)->NewSession();
    Progress progress = Progress::kNeedsInput;
    for (int flight = 0; flight < 2; ++flight) {
      progress = client_->Handshake();
      server_->received().MoveFrom(client_->sending());
      server_->Handshake();
      client_->received().MoveFrom(server_->sending());
    }
    Chain plaintext;
    return client_->Decrypt(plaintext) == Progress::kFailed ? Progress::kFailed : progress;
  }

  void ExpectRefused(const ClientSettings& ours, const Identity& server, const std::string& name,
                     const std::string& cause) {
    ASSERT_EQ(Connect(ours, {{server.files}}, name), Progress::kFailed) << name;
    EXPECT_EQ(client_->fault().kind, Kind::kCertificate);
    EXPECT_THAT(client_->fault().text, HasSubstr(cause));
  }

  const ClientSettings trusting_ = {.ca = ca_.files.certificate};
  std::unique_ptr<Session> client_;
  std::unique_ptr<Session> server_;
};

TEST_F(UpstreamTest, OffersTheProtocolsAskedFor) {
  ASSERT_EQ(Connect(trusting_, {{leaf_.files}}, "localhost"), Progress::kDone);
  EXPECT_EQ(client_->alpn(), "h2");
  EXPECT_EQ(client_->client_identity(), nullptr);
  ASSERT_EQ(Connect(trusting_, {{leaf_.files}}, "localhost", Offer::kHttp1), Progress::kDone);
  EXPECT_EQ(client_->alpn(), "http/1.1");
}

TEST_F(UpstreamTest, AcceptsTheNamesAndAddressesInTheCertificate) {
  const Identity server = Issue({.names = {"*.svc.test", "10.0.0.1"}});
  for (const char* name : {"a.svc.test", "A.svc.test.", "10.0.0.1"}) {
    EXPECT_EQ(Connect(trusting_, {{server.files}}, name), Progress::kDone) << name;
  }
  ExpectRefused(trusting_, server, "a.b.svc.test", "hostname mismatch");
  ExpectRefused(trusting_, server, "10.0.0.2", "IP address mismatch");
  for (const char* name : {"", ".", ".svc.test"}) ExpectRefused(trusting_, server, name, "neither");
}

TEST_F(UpstreamTest, SendsANameButNotAnAddressAsSni) {
  const auto credentials = ClientCredentials::Load(trusting_).value();
  const auto hello_holds = [&](const std::string& name) {
    const auto session = credentials->NewSession(name, Offer::kHttp1);
    EXPECT_EQ(session->Handshake(), Progress::kNeedsInput);
    return session->sending().ToString().find(name) != std::string::npos;
  };
  EXPECT_TRUE(hello_holds("app.example.test"));
  EXPECT_FALSE(hello_holds("192.0.2.10"));
  EXPECT_FALSE(hello_holds("2001:db8::1"));
}

TEST_F(UpstreamTest, RefusesAnExpiredOrUntrustedCertificate) {
  ExpectRefused(trusting_, Issue({.seconds_left = -1}), "localhost", "expired");
  ExpectRefused(trusting_, Issue({}, nullptr), "localhost", "self-signed");
  ExpectRefused({}, leaf_, "localhost", "issuer");
}

TEST_F(UpstreamTest, FollowsAChainOrTrustsAnIntermediateAlone) {
  const Identity middle = NewAuthority("middle", &ca_);
  const Identity server = Issue({}, &middle);
  ExpectRefused(trusting_, server, "localhost", "issuer");
  EXPECT_EQ(Connect({.ca = middle.files.certificate}, {{server.files}}, "localhost"),
            Progress::kDone);
  const std::string& path = server.files.certificate;
  WriteFile(path, ReadFile(path) + ReadFile(middle.files.certificate));
  EXPECT_EQ(Connect(trusting_, {{server.files}}, "localhost"), Progress::kDone);
}

TEST_F(UpstreamTest, PresentsItsCertificateOrHearsThatOneIsRequired) {
  const ServerSettings demanding = {{leaf_.files}, ca_.files.certificate};
  ASSERT_EQ(Connect(trusting_, demanding, "localhost"), Progress::kFailed);
  EXPECT_THAT(client_->fault().text, HasSubstr("certificate required"));
  const Identity ours = Issue({.names = {"proxy.test"}});
  EXPECT_EQ(Connect({trusting_.ca, ours.files}, demanding, "localhost"), Progress::kDone);
  EXPECT_THAT(IdentityHeaderOf(*server_), HasSubstr("DNS=proxy.test"));
}

TEST_F(UpstreamTest, SaysSoWhenTheServerAnswersInClear) {
  client_ = ClientCredentials::Load(trusting_).value()->NewSession("localhost", Offer::kHttp1);
  client_->Handshake();
  client_->received().Append("HTTP/1.1 400 Bad Request\r\n\r\n");
  ASSERT_EQ(client_->Handshake(), Progress::kFailed);
  EXPECT_EQ(client_->fault().kind, Kind::kProtocol);
  EXPECT_THAT(client_->fault().text, HasSubstr("other than TLS"));
}

}  // namespace
}  // namespace outrider::tls
