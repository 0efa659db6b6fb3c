// Whether sessions are still trusted, as CA files, credentials and the time change.
#include <gmock/gmock.h>

#include <ctime>
#include <thread>

#include "tests/unit/proxy/tls/fixture.h"

namespace outrider::tls {
namespace {

// The parameter says whether the end under test is the server.
class TrustTest : public TlsTest, public testing::WithParamInterface<bool> {
 protected:
  // The credentials of the end under test, which trust the file `ca`.
  std::shared_ptr<Credentials> Trusting(const std::string& ca,
                                        const Credentials* predecessor = nullptr) {
    if (GetParam()) return Serve({{leaf_.files}, ca})->Succeeding(predecessor);
    return ClientCredentials::Load({ca, leaf_.files}).value()->Succeeding(predecessor);
  }

  std::unique_ptr<Session> Meet(const Credentials& ours, const Identity& peer) {
    constexpr auto kOffer = ClientCredentials::Offer::kHttp1;
    std::unique_ptr<Session> server;
    std::unique_ptr<Session> client;
    if (GetParam()) {
      server = static_cast<const ServerCredentials&>(ours).NewSession();
      client = ClientCredentials::Load({ca_.files.certificate, peer.files})
                   .value()
                   ->NewSession("localhost", kOffer);
    } else {
      server = Serve({{peer.files}})->NewSession();
      client = static_cast<const ClientCredentials&>(ours).NewSession("localhost", kOffer);
    }
    Session& session = GetParam() ? *server : *client;
    EXPECT_TRUE(session.IsStillTrusted());
    for (int flight = 0; flight < 2; ++flight) {
      client->Handshake();
      server->received().MoveFrom(client->sending());
      server->Handshake();
      client->received().MoveFrom(server->sending());
    }
    EXPECT_EQ(session.Handshake(), Progress::kDone);
    return std::move(GetParam() ? server : client);
  }

  std::string FileOf(std::initializer_list<const Identity*> certificates, std::string path = "") {
    std::string text;
    for (const Identity* each : certificates) text += ReadFile(each->files.certificate);
    if (path.empty()) path = NewPath();
    WriteFile(path, text);
    return path;
  }

  Identity IssueBelow(const Identity& intermediate, const CertificateRequest& request = {}) {
    Identity issued = Issue(request, &intermediate);
    FileOf({&issued, &intermediate}, issued.files.certificate);
    return issued;
  }

  static void RefreshTwice(Credentials& credentials) {
    credentials.Refresh();
    credentials.Refresh();
  }

  const Identity first_ = NewAuthority("first");
  const Identity second_ = NewAuthority("second");
  const std::string bundle_ = FileOf({&first_, &second_});
  const std::shared_ptr<Credentials> credentials_ = Trusting(bundle_);
};

INSTANTIATE_TEST_SUITE_P(Server, TrustTest, testing::Values(true));
INSTANTIATE_TEST_SUITE_P(Client, TrustTest, testing::Values(false));

TEST_P(TrustTest, OnlyThePeersOfACaThatIsTakenOutLoseTrust) {
  const auto kept = Meet(*credentials_, Issue({}, &first_));
  const auto lost = Meet(*credentials_, IssueBelow(NewAuthority("middle", &second_)));
  FileOf({&first_}, bundle_);
  RefreshTwice(*credentials_);
  EXPECT_TRUE(kept->IsStillTrusted());
  EXPECT_FALSE(kept->TrustEndsSoon());
  EXPECT_FALSE(lost->IsStillTrusted());
}

TEST_P(TrustTest, AFileThatIsReadHalfWrittenCutsNobody) {
  const auto session = Meet(*credentials_, Issue({}, &second_));
  FileOf({&first_}, bundle_);
  credentials_->Refresh();
  EXPECT_TRUE(session->IsStillTrusted());
  FileOf({&first_, &second_}, bundle_);
  credentials_->Refresh();
  EXPECT_TRUE(session->IsStillTrusted());
}

TEST_P(TrustTest, APeerWithAnotherPathToTheNewFileIsStillTrusted) {
  const Identity middle = NewAuthority("middle", &first_);
  const auto credentials = Trusting(FileOf({&middle}, bundle_));
  const auto session = Meet(*credentials, IssueBelow(middle));
  FileOf({&first_}, bundle_);
  RefreshTwice(*credentials);
  EXPECT_TRUE(session->IsStillTrusted());
}

TEST_P(TrustTest, ABrokenKeyPairDoesNotHoldUpAWithdrawal) {
  const auto session = Meet(*credentials_, Issue({}, &second_));
  WriteFile(leaf_.files.key, "");
  FileOf({&first_}, bundle_);
  RefreshTwice(*credentials_);
  EXPECT_FALSE(session->IsStillTrusted());
  EXPECT_EQ(credentials_->reload_failures(), 2);
}

TEST_P(TrustTest, SuccessorsDecideOnceTheyAreInUse) {
  const auto kept = Meet(*credentials_, Issue({}, &first_));
  const auto lost = Meet(*credentials_, Issue({}, &second_));
  const auto successor = Trusting(FileOf({&first_, &ca_}), credentials_.get());
  RefreshTwice(*credentials_);
  EXPECT_TRUE(lost->IsStillTrusted());
  EXPECT_TRUE(Meet(*successor, Issue())->IsStillTrusted());
  successor->Refresh();
  RefreshTwice(*credentials_);
  EXPECT_TRUE(kept->IsStillTrusted());
  EXPECT_FALSE(lost->IsStillTrusted());
}

TEST_P(TrustTest, ARemnantFollowsTheFileForAsLongAsASessionLasts) {
  auto credentials = Trusting(bundle_);
  auto session = Meet(*credentials, Issue({}, &second_));
  const auto remnant = credentials->Remnant();
  credentials.reset();
  FileOf({&first_}, bundle_);
  for (int round = 0; round < 3; ++round) remnant->Refresh();
  EXPECT_FALSE(session->IsStillTrusted());
  EXPECT_FALSE(remnant->IsSpent());
  session.reset();
  EXPECT_TRUE(remnant->IsSpent());
}

TEST_P(TrustTest, TrustEndsWhenAnyCertificateOfTheChainExpires) {
  constexpr std::chrono::milliseconds kStep{20};
  CertificateRequest brief_authority = {
      .common_name = "brief", .names = {}, .seconds_left = 3, .authority = true};
  const Identity root = Issue(brief_authority, nullptr);
  brief_authority.common_name = "middle";
  const auto credentials = Trusting(FileOf({&first_, &root}));
  std::vector<std::unique_ptr<Session>> sessions;
  sessions.push_back(Meet(*credentials, Issue({}, &root)));
  sessions.push_back(Meet(*credentials, IssueBelow(Issue(brief_authority, &first_))));
  const Identity brief = Issue({.seconds_left = 3}, &first_);
  sessions.push_back(Meet(*credentials, brief));
  const auto lasting = Meet(*credentials, Issue({}, &first_));
  const int64_t expiry = ExpiryOf(*brief.certificate).value();
  while (std::time(nullptr) < expiry) std::this_thread::sleep_for(kStep);
  for (const auto& session : sessions) EXPECT_FALSE(session->IsStillTrusted());
  EXPECT_TRUE(lasting->IsStillTrusted());
}

TEST_P(TrustTest, NoticeComesWhileThePeerIsStillTrusted) {
  const auto session = Meet(*credentials_, Issue({.seconds_left = 4}, &first_));
  while (!session->TrustEndsSoon()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(session->IsStillTrusted());
  EXPECT_FALSE(Meet(*credentials_, Issue({.seconds_left = 60}, &first_))->TrustEndsSoon());
}

TEST_P(TrustTest, ThreadsJudgeOnePeerWhileTheFileChanges) {
  const Identity peer = Issue({}, &first_);
  const auto watch = [&] {
    for (int round = 0; round < 10; ++round) {
      EXPECT_TRUE(Meet(*credentials_, peer)->IsStillTrusted());
    }
  };
  const std::jthread one(watch);
  const std::jthread other(watch);
  for (int round = 0; round < 10; ++round) {
    const Identity newcomer = NewAuthority("new");
    FileOf({&first_, &newcomer}, bundle_);
    credentials_->Refresh();
  }
}

using TrustOfServersTest = TrustTest;
INSTANTIATE_TEST_SUITE_P(Client, TrustOfServersTest, testing::Values(false));

TEST_P(TrustOfServersTest, AServerWhoseNameIsNoLongerAllowedLosesTrust) {
  const auto allowing = [&](std::vector<std::string> names, const Credentials* predecessor) {
    return ClientCredentials::Load({.ca = bundle_, .allowed_peers = std::move(names)})
        .value()
        ->Succeeding(predecessor);
  };
  const auto wide = allowing({"spiffe://td/*"}, nullptr);
  const auto a = Meet(*wide, Issue({.names = {"spiffe://td/a"}}, &first_));
  const auto b = Meet(*wide, Issue({.names = {"spiffe://td/b", "localhost"}}, &first_));
  const auto by_host = allowing({}, wide.get());
  by_host->Refresh();
  EXPECT_FALSE(a->IsStillTrusted());
  EXPECT_TRUE(b->IsStillTrusted());
  allowing({"spiffe://td/c"}, by_host.get())->Refresh();
  EXPECT_FALSE(b->IsStillTrusted());
}

using TrustOfClientsTest = TrustTest;
INSTANTIATE_TEST_SUITE_P(Server, TrustOfClientsTest, testing::Values(true));

TEST_P(TrustOfClientsTest, SessionsOfOnePeerShareWhatIsKeptOfIt) {
  const Identity peer = Issue({}, &first_);
  const auto one = Meet(*credentials_, peer);
  EXPECT_EQ(one->client_identity(), Meet(*credentials_, peer)->client_identity());
}

TEST_P(TrustOfClientsTest, CredentialsThatShareFilesReadThemOnceInARound) {
  const auto session = Meet(*credentials_, Issue({}, &second_));
  const auto twin = static_cast<ServerCredentials&>(*credentials_).Succeeding(nullptr);
  WriteFile(bundle_, "");
  for (int round = 0; round < 3; ++round) {
    credentials_->Refresh();
    twin->Refresh();
  }
  EXPECT_EQ(credentials_->reload_failures() + twin->reload_failures(), 3);
  EXPECT_TRUE(session->IsStillTrusted());
}

}  // namespace
}  // namespace outrider::tls
