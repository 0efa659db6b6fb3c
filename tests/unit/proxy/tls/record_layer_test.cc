#include "proxy/tls/record_layer.h"

#include <gmock/gmock.h>

#include <tuple>

#include "tests/unit/proxy/tls/fixture.h"

namespace outrider::tls {
namespace {

using namespace std::string_literals;

// Against OpenSSL's own record layer.
class SuiteTest : public TlsTest, public testing::WithParamInterface<const char*> {
 protected:
  static bool tls13() { return std::string_view(GetParam()).starts_with("TLS_"); }

  static Peer NewPeer() {
    Peer peer(tls13() ? TLS1_3_VERSION : TLS1_2_VERSION);
    EXPECT_EQ((tls13() ? SSL_set_ciphersuites : SSL_set_cipher_list)(peer.ssl(), GetParam()), 1);
    return peer;
  }

  static void ExpectEchoes(Peer& peer) {
    for (const size_t size : {1, 15, 16, 17, 300, 16383, 16384, 16385, 200'000}) {
      std::string message(size, '\0');
      for (size_t at = 0; at < size; at += 3) message[at] = static_cast<char>(at / 3);
      peer.Write(message);
      peer.Exchange();
      Chain plaintext;
      ASSERT_EQ(peer.server().Decrypt(plaintext), Progress::kNeedsInput);
      ASSERT_TRUE(peer.server().Encrypt(plaintext, SIZE_MAX));
      ASSERT_TRUE(peer.Read() == message) << size;
    }
  }

  const std::shared_ptr<ServerCredentials> credentials_ = Serve({{leaf_.files}});
};

INSTANTIATE_TEST_SUITE_P(Every, SuiteTest,
                         testing::Values("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                                         "TLS_CHACHA20_POLY1305_SHA256",
                                         "ECDHE-ECDSA-AES128-GCM-SHA256",
                                         "ECDHE-ECDSA-AES256-GCM-SHA384",
                                         "ECDHE-ECDSA-CHACHA20-POLY1305"));

TEST_P(SuiteTest, CarriesDataAfterAFullHandshakeAndAResumedOneInTurns) {
  Peer first = NewPeer();
  ASSERT_EQ(first.Connect(*credentials_), Progress::kDone);
  EXPECT_STREQ(SSL_get_cipher_name(first.ssl()), GetParam());
  ExpectEchoes(first);
  Peer second = NewPeer();
  SSL_set_session(second.ssl(), first.TakeTicket().get());
  ASSERT_EQ(second.Connect(*credentials_), Progress::kDone);
  EXPECT_TRUE(second.server().resumed());
  ExpectEchoes(second);
  ExpectEchoes(first);
}

TEST_P(SuiteTest, KeepsToANegotiatedFragmentLength) {
  Peer peer = NewPeer();
  SSL_set_tlsext_max_fragment_length(peer.ssl(), TLSEXT_max_fragment_length_512);
  // The ticket then holds this, and takes several records.
  peer.Present(Issue({.rsa_bits = 2048}));
  ASSERT_EQ(peer.Connect(*Serve({{leaf_.files}, ca_.files.certificate})), Progress::kDone);
  ExpectEchoes(peer);
}

TEST_P(SuiteTest, CountsThatAreOutByOneRecordAreNotSound) {
  ConnectionKeys keys;
  Peer peer = NewPeer();
  ASSERT_EQ(peer.Connect(*credentials_), Progress::kDone);
  keys.read.sequence = keys.write.sequence = tls13() ? 0 : 1;
  EXPECT_TRUE(keys.HasSoundCounts(peer.ssl()));
  for (TrafficKeys* side : {&keys.read, &keys.write}) {
    side->sequence ^= 1;
    EXPECT_FALSE(keys.HasSoundCounts(peer.ssl()));
    side->sequence ^= 1;
  }
}

TEST_P(SuiteTest, TakesPaddingAndKeyUpdates) {
  Peer peer = NewPeer();
  SSL_set_block_padding(peer.ssl(), 256);
  ASSERT_EQ(peer.Connect(*credentials_), Progress::kDone);
  for (const int request :
       {SSL_KEY_UPDATE_REQUESTED, SSL_KEY_UPDATE_NOT_REQUESTED, SSL_KEY_UPDATE_REQUESTED}) {
    if (tls13()) SSL_key_update(peer.ssl(), request);
    ExpectEchoes(peer);
  }
}

TEST_P(SuiteTest, DeliversNothingOfARecordWithAnyByteChanged) {
  for (size_t at = 0, size = 1; at < size; ++at) {
    Peer peer = NewPeer();
    ASSERT_EQ(peer.Connect(*credentials_), Progress::kDone);
    peer.Write("ab");
    std::string wire = peer.TakeCiphertext();
    size = wire.size();
    wire[at] ^= 1;
    // Enough for any length that the header may now claim.
    peer.server().received().Append(wire + std::string(300, 'x'));
    Chain plaintext;
    EXPECT_EQ(peer.server().Decrypt(plaintext), Progress::kFailed) << at;
    EXPECT_TRUE(plaintext.empty());
  }
}

TEST_P(SuiteTest, RefusesARecordThatIsRepeatedOrOutOfOrder) {
  for (const bool repeats : {true, false}) {
    Peer peer = NewPeer();
    ASSERT_EQ(peer.Connect(*credentials_), Progress::kDone);
    peer.Write("first");
    const std::string first = peer.TakeCiphertext();
    peer.Write("second");
    peer.server().received().Append(repeats ? first + first : peer.TakeCiphertext());
    Chain plaintext;
    EXPECT_EQ(peer.server().Decrypt(plaintext), Progress::kFailed);
    EXPECT_EQ(plaintext.ToString(), repeats ? "first" : "");
  }
}

// What no library would send, in TLS 1.3 under keys of zeros.
class CraftedRecordTest : public testing::Test {
 protected:
  static constexpr int kNoAlert = -1;

  CraftedRecordTest() {
    ConnectionKeys& keys = records_.keys();
    keys.tls13 = keys.server = true;
    keys.max_fragment = SSL3_RT_MAX_PLAIN_LENGTH;
    keys.read.secret_size = keys.write.secret_size = keys_.secret_size = 32;
  }

  // `inner` ends with its content type and any padding. Returns the alert that the record earns.
  int Feed(const std::string& inner) {
    const size_t length = inner.size() + 16;
    std::string record = {23, 3, 3, static_cast<char>(length >> 8), static_cast<char>(length)};
    record.resize(5 + length);
    auto* bytes = reinterpret_cast<uint8_t*>(record.data());
    TrafficKeys::Nonce nonce = keys_.iv;
    nonce.back() ^= keys_.sequence++;
    const Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
    int size = 0;
    EVP_EncryptInit(context.get(), EVP_aes_128_gcm(), keys_.key.data(), nonce.data());
    EVP_EncryptUpdate(context.get(), nullptr, &size, bytes, 5);
    EVP_EncryptUpdate(context.get(), bytes + 5, &size,
                      reinterpret_cast<const uint8_t*>(inner.data()),
                      static_cast<int>(inner.size()));
    EVP_EncryptFinal(context.get(), bytes, &size);
    EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_AEAD_GET_TAG, 16, bytes + 5 + inner.size());
    return FeedAsItIs(record);
  }

  int FeedAsItIs(const std::string& bytes) {
    Chain wire(bytes);
    const std::optional<RecordLayer::Alert> alert = records_.Open(wire, plaintext_);
    EXPECT_FALSE(alert && alert->from_peer);
    return alert ? alert->description : kNoAlert;
  }

  RecordLayer records_;
  TrafficKeys keys_;
  Chain plaintext_;
};

class BadRecordTest : public CraftedRecordTest,
                      public testing::WithParamInterface<std::tuple<std::string, int>> {};

INSTANTIATE_TEST_SUITE_P(
    Rfc8446, BadRecordTest,
    testing::Values(std::tuple(""s, SSL_AD_UNEXPECTED_MESSAGE),
                    std::tuple("\0\0\0"s, SSL_AD_UNEXPECTED_MESSAGE),
                    std::tuple("\1\x14"s, SSL_AD_UNEXPECTED_MESSAGE),  // ChangeCipherSpec.
                    std::tuple("\x16"s, SSL_AD_UNEXPECTED_MESSAGE),    // An empty handshake record.
                    std::tuple("\4\0\0\0\x16"s, SSL_AD_UNEXPECTED_MESSAGE),  // A client's ticket.
                    std::tuple("\x18\0\0\1\0\x18\x16"s,
                               SSL_AD_UNEXPECTED_MESSAGE),  // More behind KeyUpdate.
                    std::tuple("\x18\0\0\2\0\0\x16"s, SSL_AD_DECODE_ERROR),
                    std::tuple("\x18\0\0\1\2\x16"s, SSL_AD_ILLEGAL_PARAMETER),
                    std::tuple("\1\x15"s, SSL_AD_DECODE_ERROR),
                    std::tuple("\1\0\1\0\x15"s, SSL_AD_DECODE_ERROR),
                    std::tuple(std::string(16385, 'a') + "\x17", SSL_AD_RECORD_OVERFLOW),
                    std::tuple("a\x17" + std::string(16384, '\0'), SSL_AD_RECORD_OVERFLOW)),
    [](const auto& each) { return std::to_string(each.index); });

TEST_P(BadRecordTest, EarnsItsAlertAndDeliversNothing) {
  EXPECT_EQ(Feed(std::get<0>(GetParam())), std::get<1>(GetParam()));
  EXPECT_TRUE(plaintext_.empty());
}

TEST_F(CraftedRecordTest, AHeaderAloneShowsThatARecordIsClearOrTooLong) {
  EXPECT_EQ(FeedAsItIs("\x15\3\3\0\2\1\0"s), SSL_AD_UNEXPECTED_MESSAGE);
  EXPECT_EQ(FeedAsItIs("\x17\3\3\x41\x01"s), SSL_AD_RECORD_OVERFLOW);
}

TEST_F(CraftedRecordTest, AKeyUpdateMaySpanRecordsButNoDataMayComeBetweenThem) {
  for (const char byte : "\x18\0\0\1\0"s) ASSERT_EQ(Feed({byte, 0x16}), kNoAlert);
  ASSERT_TRUE(keys_.Update(Cipher::kAes128Gcm));
  EXPECT_EQ(Feed("new\x17"), kNoAlert);
  EXPECT_EQ(Feed("\x18\x16"), kNoAlert);
  EXPECT_EQ(Feed("between\x17"), SSL_AD_UNEXPECTED_MESSAGE);
  EXPECT_EQ(plaintext_.ToString(), "new");
}

TEST_F(CraftedRecordTest, ManyRequestsForAKeyUpdateDrawOne) {
  for (int i = 0; i < 10; ++i) {
    ASSERT_EQ(Feed("\x18\0\0\1\1\x16"s), kNoAlert);
    ASSERT_TRUE(keys_.Update(Cipher::kAes128Gcm));
  }
  Chain data("x");
  Chain wire;
  ASSERT_TRUE(records_.Seal(data, 1, wire));
  EXPECT_EQ(wire.size(), (22 + 5) + (22 + 1));
}

// As Java sends them at its limit for a key: one for each record that it reads.
TEST_F(CraftedRecordTest, EachRecordSentEarnsOneMoreKeyUpdate) {
  constexpr int kRecords = 500;
  Chain wire;
  for (int i = 0; i < kRecords; ++i) {
    Chain data("x");
    ASSERT_TRUE(records_.Seal(data, 1, wire));
  }
  int taken = 0;
  while (taken < 2 * kRecords && Feed("\x18\0\0\1\1\x16"s) == kNoAlert) {
    ASSERT_TRUE(keys_.Update(Cipher::kAes128Gcm));
    ++taken;
  }
  EXPECT_EQ(taken, kRecords + 32);
}

TEST_F(CraftedRecordTest, AKeyIsUpdatedAfterSixteenMillionRecords) {
  TrafficKeys& write = records_.keys().write;
  write.sequence = (1 << 24) - 1;
  Chain data("xy");
  Chain wire;
  ASSERT_TRUE(records_.Seal(data, 1, wire));
  EXPECT_EQ(write.key, keys_.key);
  ASSERT_TRUE(records_.Seal(data, 1, wire));
  EXPECT_NE(write.key, keys_.key);
  EXPECT_EQ(write.sequence, 1);
}

TEST_F(CraftedRecordTest, AClientPassesOverTicketsWhereverTheyAreCut) {
  records_.keys().server = false;
  for (const std::string& part : {"\4\0"s, "\0\3a"s, "bc\4\0\0\1"s, "d"s}) {
    ASSERT_EQ(Feed(part + "\x16"), kNoAlert);
  }
  EXPECT_EQ(Feed("data\x17"), kNoAlert);
  EXPECT_EQ(plaintext_.ToString(), "data");
}

TEST_F(CraftedRecordTest, ThirtyTwoRecordsInARowMayCarryNoData) {
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(Feed("data\x17"), kNoAlert);
    for (int i = 0; i < 32; ++i) ASSERT_EQ(Feed(i % 2 == 0 ? "\x17" : "\1\x5a\x15"), kNoAlert);
  }
  EXPECT_EQ(Feed("\x17"), SSL_AD_UNEXPECTED_MESSAGE);
}

}  // namespace
}  // namespace outrider::tls
