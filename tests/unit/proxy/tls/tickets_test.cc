#include <openssl/core_names.h>

#include <array>
#include <thread>

#include "proxy/tls/ticket_keys.h"
#include "tests/unit/proxy/tls/fixture.h"

namespace outrider::tls {
namespace {

class TicketTest : public TlsTest, public testing::WithParamInterface<int> {
 protected:
  struct Visit {
    Progress progress;
    bool resumed;
    std::string identity;
    Ticket ticket;
  };

  Visit Connect(const Identity* identity, const Ticket& ticket = nullptr,
                const Identity* intermediate = nullptr) {
    Peer peer(GetParam());
    if (identity != nullptr) peer.Present(*identity);
    if (intermediate != nullptr) SSL_add1_chain_cert(peer.ssl(), intermediate->certificate.get());
    const Ticket copy(ticket != nullptr ? SSL_SESSION_dup(ticket.get()) : nullptr,
                      SSL_SESSION_free);
    SSL_set_session(peer.ssl(), copy.get());
    const Progress progress = peer.Connect(*credentials_);
    return {.progress = progress,
            .resumed = SSL_session_reused(peer.ssl()) == 1,
            .identity = IdentityHeaderOf(peer.server()),
            .ticket = peer.TakeTicket()};
  }

  const std::shared_ptr<ServerCredentials> credentials_ =
      Serve({{leaf_.files}, ca_.files.certificate});
  const Identity client_ = Issue({.names = {"spiffe://td/client"}});
};

INSTANTIATE_TEST_SUITE_P(Tls12, TicketTest, testing::Values(TLS1_2_VERSION));
INSTANTIATE_TEST_SUITE_P(Tls13, TicketTest, testing::Values(TLS1_3_VERSION));

TEST_P(TicketTest, ResumesAgainAndAgainWithTheSameIdentity) {
  const Visit first = Connect(&client_);
  ASSERT_NE(first.identity, "");
  Visit latest = first;
  for (int round = 0; round < 3; ++round) {
    latest = Connect(nullptr, latest.ticket);
    EXPECT_TRUE(latest.resumed);
    EXPECT_EQ(latest.identity, first.identity);
  }
}

TEST_P(TicketTest, ResumesOnOtherThreadsWhileTheCertificateIsReloaded) {
  const Ticket ticket = Connect(&client_).ticket;
  const auto resume = [&] {
    for (int round = 0; round < 20; ++round) EXPECT_TRUE(Connect(nullptr, ticket).resumed);
  };
  const std::jthread one(resume);
  const std::jthread other(resume);
  for (int round = 0; round < 5; ++round) {
    const Identity renewed = Issue();
    std::filesystem::rename(renewed.files.certificate, leaf_.files.certificate);
    std::filesystem::rename(renewed.files.key, leaf_.files.key);
    credentials_->Refresh();
  }
  EXPECT_EQ(credentials_->reload_failures(), 0);
  resume();
}

TEST_P(TicketTest, DoesNotResumePastAChangeOfClientCa) {
  const Ticket ticket = Connect(&client_).ticket;
  std::filesystem::rename(NewAuthority("other").files.certificate, ca_.files.certificate);
  credentials_->Refresh();
  EXPECT_EQ(Connect(&client_, ticket).progress, Progress::kFailed);
}

TEST_P(TicketTest, DoesNotResumeNearTheExpiryOfAnyCertificateOfTheChain) {
  const Identity brief_middle =
      Issue({.common_name = "middle", .names = {}, .seconds_left = 200, .authority = true}, &ca_);
  const Identity brief = Issue({.seconds_left = 200});
  const Identity below = Issue({}, &brief_middle);
  for (const Identity* client : {&brief, &below}) {
    const Visit first = Connect(client, nullptr, &brief_middle);
    ASSERT_EQ(first.progress, Progress::kDone);
    EXPECT_FALSE(Connect(client, first.ticket, &brief_middle).resumed);
  }
}

TEST_P(TicketTest, AResumedSessionIsJudgedByTheChainOfItsFirstHandshake) {
  const Identity middle = NewAuthority("middle", &ca_);
  const Identity client = Issue({}, &middle);
  const Ticket ticket = Connect(nullptr, Connect(&client, nullptr, &middle).ticket).ticket;
  Peer peer(GetParam());
  SSL_set_session(peer.ssl(), ticket.get());
  ASSERT_EQ(peer.Connect(*credentials_), Progress::kDone);
  ASSERT_TRUE(peer.server().resumed());
  const std::string root = ReadFile(ca_.files.certificate);
  for (const auto& [text, trusted] :
       {std::pair(ReadFile(middle.files.certificate), true), std::pair(root, true),
        std::pair(ReadFile(leaf_.files.certificate), false)}) {
    WriteFile(ca_.files.certificate, text);
    credentials_->Refresh();
    credentials_->Refresh();
    EXPECT_EQ(peer.server().IsStillTrusted(), trusted);
  }
}

TEST_P(TicketTest, AnotherServersTicketLeadsToAFullHandshake) {
  Peer elsewhere(GetParam());
  elsewhere.Connect(*Serve({{leaf_.files}}));
  const Visit visit = Connect(&client_, elsewhere.TakeTicket());
  EXPECT_EQ(visit.progress, Progress::kDone);
  EXPECT_FALSE(visit.resumed);
}

TEST(TicketKeys, AKeySealsForOnePeriodAndOpensForTwo) {
  const std::shared_ptr<EVP_CIPHER_CTX> cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const std::shared_ptr<EVP_MAC> hmac(EVP_MAC_fetch(nullptr, OSSL_MAC_NAME_HMAC, nullptr),
                                      EVP_MAC_free);
  const std::shared_ptr<EVP_MAC_CTX> mac(EVP_MAC_CTX_new(hmac.get()), EVP_MAC_CTX_free);
  using Name = std::array<unsigned char, 16>;
  std::array<unsigned char, EVP_MAX_IV_LENGTH> iv;
  TicketKeys keys;
  const auto sealing_key_at = [&](std::chrono::seconds time) {
    keys.Rotate(TicketKeys::Time(time));
    Name name = {};
    EXPECT_TRUE(keys.PrepareToSeal(name.data(), iv.data(), cipher.get(), mac.get()));
    return name;
  };
  const Name first = sealing_key_at({});
  EXPECT_EQ(sealing_key_at(TicketKeys::kPeriod - std::chrono::seconds(1)), first);
  EXPECT_NE(sealing_key_at(TicketKeys::kPeriod), first);
  EXPECT_TRUE(keys.PrepareToOpen(first.data(), iv.data(), cipher.get(), mac.get()));
  sealing_key_at(2 * TicketKeys::kPeriod);
  EXPECT_FALSE(keys.PrepareToOpen(first.data(), iv.data(), cipher.get(), mac.get()));
}

}  // namespace
}  // namespace outrider::tls
