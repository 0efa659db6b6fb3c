#include <gmock/gmock.h>
#include <openssl/err.h>

#include <random>

#include "tests/unit/proxy/tls/fixture.h"

namespace outrider::tls {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::MatchesRegex;

std::string RandomBytes(size_t size) {
  std::minstd_rand random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

class SessionTest : public TlsTest, public testing::WithParamInterface<int> {
 protected:
  void Connect() { ASSERT_EQ(peer_.Connect(*Serve({{leaf_.files}})), Progress::kDone); }
  Session& session() { return peer_.server(); }

  std::string IdentityOf(const CertificateRequest& request) {
    peer_.Present(Issue(request));
    EXPECT_EQ(peer_.Connect(*Serve({{leaf_.files}, ca_.files.certificate})), Progress::kDone);
    return IdentityHeaderOf(session());
  }

  Peer peer_{GetParam()};
  Chain plaintext_;
};

INSTANTIATE_TEST_SUITE_P(Tls12, SessionTest, testing::Values(TLS1_2_VERSION));
INSTANTIATE_TEST_SUITE_P(Tls13, SessionTest, testing::Values(TLS1_3_VERSION));

TEST_P(SessionTest, CompletesAHandshakeThatArrivesByteByByte) {
  const auto session = Serve({{leaf_.files}})->NewSession();
  Progress progress = session->Handshake();
  for (int flight = 0; flight < 2; ++flight) {
    SSL_do_handshake(peer_.ssl());
    for (const char byte : peer_.TakeCiphertext()) {
      ASSERT_EQ(progress, Progress::kNeedsInput);
      session->received().Append({&byte, 1});
      progress = session->Handshake();
    }
    const std::string answer = std::exchange(session->sending(), {}).ToString();
    BIO_write(SSL_get_rbio(peer_.ssl()), answer.data(), static_cast<int>(answer.size()));
  }
  EXPECT_EQ(progress, Progress::kDone);
  EXPECT_EQ(session->client_identity(), nullptr);
}

TEST_P(SessionTest, DeliversEveryWholeRecordWhereverTheInputIsCut) {
  Connect();
  std::mt19937 random(1);
  for (const size_t piece : {1, 5, 100, 2048, 16384, 16406, 100'000, 3'000'000}) {
    const std::string message = RandomBytes(std::min<size_t>(17'000 + (piece * 5), 2'500'000));
    peer_.Write(message.substr(0, 10));
    peer_.Write(message.substr(10));
    const std::string wire = peer_.TakeCiphertext();
    for (size_t at = 0, size = 0; at < wire.size(); at += size) {
      size = piece - (random() % 2 * (piece / 3));
      session().received().Append(std::string_view(wire).substr(at, size));
      ASSERT_EQ(session().Decrypt(plaintext_), Progress::kNeedsInput);
    }
    ASSERT_TRUE(session().received().empty());
    ASSERT_TRUE(std::exchange(plaintext_, {}).ToString() == message) << piece;
  }
}

TEST_P(SessionTest, GathersSlicesIntoFullRecordsUpToTheLimit) {
  Connect();
  std::string message;
  for (const size_t size : {9, 16384, 9, 3000, 50'000, 9, 20'000}) {
    Chain slice(RandomBytes(size));
    message += slice.ToString();
    plaintext_.MoveFrom(slice);
  }
  ASSERT_TRUE(session().Encrypt(plaintext_, 70'000));
  EXPECT_EQ(plaintext_.size(), message.size() - 70'000);

  const std::string wire = session().sending().ToString();
  const size_t overhead = GetParam() == TLS1_3_VERSION ? 17 : 24;
  std::vector<size_t> records;
  for (size_t at = 0; at < wire.size(); at += 5 + overhead + records.back()) {
    records.push_back((uint8_t(wire[at + 3]) << 8 | uint8_t(wire[at + 4])) - overhead);
  }
  EXPECT_THAT(records, ElementsAre(16384, 16384, 16384, 16384, 4464));
  ASSERT_TRUE(session().Encrypt(plaintext_, SIZE_MAX));
  EXPECT_TRUE(peer_.Read() == message);
}

TEST_P(SessionTest, HoldsNoBlockWhenIdle) {
  const auto in_use = [] { return BlockPool::Local().usage().in_use_bytes.value(); };
  const auto before = in_use();
  Connect();
  peer_.Write("ping");
  peer_.Exchange();
  session().Decrypt(plaintext_);
  ASSERT_TRUE(session().Encrypt(plaintext_, 4));
  EXPECT_EQ(peer_.Read(), "ping");
  EXPECT_EQ(in_use(), before);
}

TEST_P(SessionTest, AnswersAfterThePeersCloseNotifyAndThenSendsItsOwnOnce) {
  Connect();
  peer_.Write("request");
  SSL_shutdown(peer_.ssl());
  peer_.Exchange();
  session().received().Append("ignored after the close");
  EXPECT_EQ(session().Decrypt(plaintext_), Progress::kDone);
  EXPECT_TRUE(session().received().empty());
  EXPECT_EQ(session().Decrypt(plaintext_), Progress::kDone);

  ASSERT_TRUE(session().Encrypt(plaintext_, 100));
  session().SendCloseNotify();
  EXPECT_EQ(peer_.Read(), "request");
  EXPECT_NE(SSL_get_shutdown(peer_.ssl()) & SSL_RECEIVED_SHUTDOWN, 0);
  session().SendCloseNotify();
  EXPECT_TRUE(session().sending().empty());
}

TEST_P(SessionTest, ReadsOnAfterItsOwnCloseNotify) {
  Connect();
  session().SendCloseNotify();
  peer_.Write("late");
  peer_.Exchange();
  EXPECT_EQ(session().Decrypt(plaintext_), Progress::kNeedsInput);
  EXPECT_EQ(plaintext_.ToString(), "late");
}

TEST_P(SessionTest, ADamagedRecordFailsForGoodAndLeavesNoErrorBehind) {
  Connect();
  peer_.Write("good");
  peer_.Write("bad");
  std::string wire = peer_.TakeCiphertext();
  wire.back() ^= 1;
  session().received().Append(wire);
  EXPECT_EQ(session().Decrypt(plaintext_), Progress::kFailed);
  EXPECT_EQ(plaintext_.ToString(), "good");
  EXPECT_EQ(session().fault().kind, Kind::kProtocol);
  EXPECT_THAT(session().fault().text, HasSubstr("bad record mac"));
  EXPECT_FALSE(session().sending().empty());
  EXPECT_FALSE(session().Encrypt(plaintext_, 4));
  EXPECT_EQ(ERR_peek_error(), 0);
}

TEST_P(SessionTest, AFatalAlertIsNotTakenForCloseNotify) {
  Connect();
  peer_.Read();
  session().sending().Append("\x17\x03\x03\x01\x01" + RandomBytes(257));
  peer_.Read();
  peer_.Exchange();
  EXPECT_EQ(session().Decrypt(plaintext_), Progress::kFailed);
  EXPECT_THAT(session().fault().text, MatchesRegex("the peer sent .*alert bad record mac"));
}

TEST_P(SessionTest, AnAlertEndsAHandshakeAtOnce) {
  const auto credentials = Serve({{leaf_.files}});
  SSL_do_handshake(peer_.ssl());
  const std::string hello = peer_.TakeCiphertext();
  for (const auto& [alert, cause] : {std::pair(std::string{2, SSL_AD_UNKNOWN_CA}, "unknown ca"),
                                     std::pair(std::string{1, SSL_AD_CLOSE_NOTIFY}, "broke off")}) {
    const auto session = credentials->NewSession();
    session->received().Append(hello);
    ASSERT_EQ(session->Handshake(), Progress::kNeedsInput);
    session->received().Append(std::string{SSL3_RT_ALERT, 3, 3, 0, 2} + alert);
    ASSERT_EQ(session->Handshake(), Progress::kFailed);
    EXPECT_THAT(session->fault().text, HasSubstr(cause));
    EXPECT_EQ(ERR_peek_error(), 0);
  }
}

TEST_P(SessionTest, PrefersHttp2AndServesAClientWithoutAlpn) {
  const auto credentials = Serve({{leaf_.files}});
  const auto agreed = [&](std::string_view offer) {
    Peer peer(GetParam());
    SSL_set_alpn_protos(peer.ssl(), reinterpret_cast<const uint8_t*>(offer.data()), offer.size());
    const bool done = peer.Connect(*credentials) == Progress::kDone;
    return done ? std::string(peer.server().alpn()) : peer.server().fault().text;
  };
  EXPECT_EQ(agreed("\10http/1.1\2h2"), "h2");
  EXPECT_EQ(agreed("\10http/1.0\10http/1.1"), "http/1.1");
  EXPECT_EQ(agreed("\10http/1.0"), "http/1.0");
  EXPECT_EQ(agreed(""), "");
  EXPECT_EQ(agreed("\4imap"), "no application protocol");
}

TEST_P(SessionTest, RefusesAClientWithNoCertificateOrAStrangers) {
  const auto credentials = Serve({{leaf_.files}, ca_.files.certificate});
  EXPECT_EQ(peer_.Connect(*credentials), Progress::kFailed);
  EXPECT_EQ(session().fault().kind, Kind::kCertificate);
  EXPECT_THAT(session().fault().text, HasSubstr("no certificate"));

  Peer stranger(GetParam());
  stranger.Present(Issue({}, nullptr));
  EXPECT_EQ(stranger.Connect(*credentials), Progress::kFailed);
  EXPECT_EQ(stranger.server().fault().kind, Kind::kCertificate);
  EXPECT_EQ(stranger.server().client_identity(), nullptr);
}

TEST_P(SessionTest, DescribesAVerifiedClient) {
  EXPECT_THAT(IdentityOf({.names = {"a.test", "spiffe://td/ns/x", "10.0.0.1", "b.test"}}),
              MatchesRegex("Hash=[0-9a-f]{64};Subject=\"CN=leaf\";URI=spiffe://td/ns/x;"
                           "DNS=a.test;DNS=b.test"));
}

TEST_P(SessionTest, NothingInACertificateCanEscapeItsPlaceInTheIdentity) {
  EXPECT_THAT(IdentityOf({.common_name = "é\r\n\";URI=x\\",
                          .names = {"a:b;URI=c,d", std::string("n\"\\\r\n \xff\0z", 9)}}),
              EndsWith(R"(;Subject="CN=\C3\A9\0D\0A\"\;URI=x\\";URI="a:b;URI=c,d")"
                       ";DNS=n%22%5c%0d%0a%20%ff%00z"));
}

TEST_F(TlsTest, ClearHttpIsRecognisedWhateverItsMethod) {
  const auto credentials = Serve({{leaf_.files}});
  for (const char* start : {"GET / HTTP/1.1\r\n", "PROPFIND /", "PRI * HTTP/2.0\r\n", "O"}) {
    const auto session = credentials->NewSession();
    EXPECT_EQ(session->Handshake(), Progress::kNeedsInput);
    session->received().Append(start);
    ASSERT_EQ(session->Handshake(), Progress::kFailed);
    EXPECT_EQ(session->fault().kind, Kind::kClearHttp);
    session->SendCloseNotify();
    EXPECT_TRUE(session->sending().empty());
  }
}

TEST_F(TlsTest, RefusesOldVersionsAndCiphersThatHttp2Prohibits) {
  const auto credentials = Serve({{leaf_.files}});
  Peer old(TLS1_1_VERSION);
  EXPECT_EQ(old.Connect(*credentials), Progress::kFailed);
  EXPECT_EQ(old.server().fault().text, "unsupported protocol");
  Peer weak(TLS1_2_VERSION);
  SSL_set_cipher_list(weak.ssl(), "ALL:!AESGCM:!CHACHA20");
  EXPECT_EQ(weak.Connect(*credentials), Progress::kFailed);
  EXPECT_EQ(weak.server().fault().text, "no shared cipher");
}

TEST_F(TlsTest, RenegotiationIsAFailure) {
  Peer peer(TLS1_2_VERSION);
  ASSERT_EQ(peer.Connect(*Serve({{leaf_.files}})), Progress::kDone);
  SSL_renegotiate(peer.ssl());
  SSL_do_handshake(peer.ssl());
  peer.Exchange();
  Chain plaintext;
  ASSERT_EQ(peer.server().Decrypt(plaintext), Progress::kFailed);
  EXPECT_THAT(peer.server().fault().text, HasSubstr("renegotiate"));
}

TEST_F(TlsTest, FollowsAKeyUpdate) {
  Peer peer;
  ASSERT_EQ(peer.Connect(*Serve({{leaf_.files}})), Progress::kDone);
  SSL_key_update(peer.ssl(), SSL_KEY_UPDATE_REQUESTED);
  peer.Write("new keys");
  peer.Exchange();
  Chain plaintext;
  EXPECT_EQ(peer.server().Decrypt(plaintext), Progress::kNeedsInput);
  ASSERT_TRUE(peer.server().Encrypt(plaintext, 100));
  EXPECT_EQ(peer.Read(), "new keys");
}

}  // namespace
}  // namespace outrider::tls
