#include "control/controller/rollout/rollout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/fleet/policy.h"
#include "control/controller/rollout/assignment.h"
#include "control/controller/rollout/roster.h"

namespace outrider::rollout {
namespace {

using Status = v1::PolicyStatus;
using ::testing::HasSubstr;

// A sidecar that takes what it is sent, when told to.
struct Member final : Roster::Link {
  void Send(v1::SidecarCommand command) override {
    if (command.has_order()) ++orders;
    if (!command.has_assignment()) return;
    assignment = command.assignment();
    ++assignments;
  }

  v1::Sidecar state;
  uint64_t stream = 0;
  v1::Assignment assignment;
  int assignments = 0;
  int orders = 0;
  bool silent = false;
};

class RolloutTest : public ::testing::Test {
 protected:
  RolloutTest() { roster.SetPolicies(std::make_shared<PolicySet>()); }

  void Join(int count, const std::string& app = "web", bool starting = false) {
    while (count-- > 0) {
      Member& member = members.emplace_back();
      member.state.set_instance_id(absl::StrCat("id", members.size()));
      member.state.set_namespace_("default");
      member.state.set_phase(v1::DRAIN_PHASE_SERVING);
      member.state.set_ready(!starting);
      member.state.set_awaiting_policies(starting);
      (*member.state.mutable_labels())["app"] = app;
      member.stream = *roster.Join(member, member.state);
    }
  }

  void Put(const v1::Policy& policy) {
    set = set.With({PolicySet::Put(policy)}, set.version() + 1);
    roster.SetPolicies(std::make_shared<PolicySet>(set));
  }

  void Edit(const std::string& name = "web", const std::string& app = "web", int percent = 10) {
    const v1::Policy* old = set.Find({"default", name});
    v1::Policy policy = old != nullptr ? *old : v1::Policy();
    policy.mutable_metadata()->set_namespace_("default");
    policy.mutable_metadata()->set_name(name);
    policy.mutable_metadata()->set_uid(name);
    policy.mutable_metadata()->set_generation(policy.metadata().generation() + 1);
    (*policy.mutable_spec()->mutable_selector()->mutable_match_labels())["app"] = app;
    policy.mutable_spec()->mutable_config();
    policy.mutable_spec()->mutable_rollout()->set_canary_percent(percent);
    Put(policy);
  }

  // Time passes, the sidecars report, and the leader takes a step for each policy.
  Status::Phase Step(int seconds = 0) {
    now += absl::Seconds(seconds);
    led_for += absl::Seconds(seconds);
    for (Member& member : members) {
      if (member.silent) continue;
      v1::Sidecar& state = member.state;
      state.clear_offered();
      for (const auto& policy : member.assignment.policies()) *state.add_offered() = policy.id();
      google::protobuf::Duration& tried = *state.mutable_trial()->mutable_duration();
      tried.set_seconds(tried.seconds() + seconds);
      if (!member.assignment.trial()) state.clear_trial();
      roster.Update(member.stream, state);
    }
    const PolicySet before = set;
    for (const v1::Policy* policy : before.All()) {
      Put(Advance(*policy, {set, roster.All(now), now, led_for, unheard}));
    }
    return status().phase();
  }

  void RollOut(const std::string& app = "web") {
    Edit("web", app);
    for (const int seconds : {0, 10, 0}) Step(seconds);
    ASSERT_EQ(status().phase(), Status::Complete);
  }

  const Status& status(const std::string& name = "web") {
    return set.Find({"default", name})->status();
  }
  std::string reason() { return fleet::ReadyCondition(status()).reason(); }

  Member& Canary() {
    return *std::ranges::find_if(members, [](const Member& m) { return m.assignment.trial(); });
  }

  void Tally(std::pair<int, int> before, std::pair<int, int> during) {
    v1::Trial& trial = *Canary().state.mutable_trial();
    trial.mutable_before()->set_errors(before.first);
    trial.mutable_before()->set_requests(before.second);
    trial.mutable_during()->set_errors(during.first);
    trial.mutable_during()->set_requests(during.second);
  }

  int64_t Having(uint32_t revision) {
    return std::ranges::count_if(members, [revision](const Member& member) {
      const auto& policies = member.assignment.policies();
      return (policies.empty() ? 0 : policies[0].id().number()) == revision;
    });
  }

  std::deque<Member> members;
  Roster roster;
  PolicySet set;
  absl::Time now = absl::FromUnixSeconds(1'000'000);
  absl::Duration led_for = absl::Hours(1);
  std::string unheard;
};

TEST_F(RolloutTest, AShareRoundedUpGoesFirstAndTheRestAfterThePause) {
  Join(21);
  Join(5, "db");
  Edit();
  EXPECT_EQ(Step(), Status::Canary);
  EXPECT_EQ(Step(9), Status::Canary);
  EXPECT_EQ(Having(1), 3);
  EXPECT_EQ(Step(1), Status::Spreading);
  EXPECT_EQ(Having(1), 21);
  EXPECT_EQ(Step(), Status::Complete);
  EXPECT_EQ(members.back().assignments, 1);
}

TEST_F(RolloutTest, ErrorsThatTheApplicationAlwaysHadAreNoRise) {
  Join(1);
  Edit();
  Step();
  Tally({300, 1000}, {330, 1000});
  EXPECT_EQ(Step(1), Status::Canary);
  Tally({300, 1000}, {900, 2000});
  EXPECT_EQ(Step(1), Status::RolledBack);
  EXPECT_EQ(Having(0), 1);
}

TEST_F(RolloutTest, AFewErrorsAreJudgedOnlyWhenThePauseEnds) {
  Join(1);
  Edit();
  Step();
  Tally({0, 0}, {2, 100});
  EXPECT_EQ(Step(1), Status::Canary);
  EXPECT_EQ(Step(9), Status::RolledBack);
  Edit();
  Step();
  Tally({0, 0}, {1, 100});
  EXPECT_EQ(Step(10), Status::Spreading);
}

TEST_F(RolloutTest, ACanaryThatStopsBeingReadyRollsBack) {
  Join(2);
  Edit();
  Step();
  Canary().state.mutable_trial()->set_ready_before(true);
  Canary().state.set_ready(false);
  Step(10);
  EXPECT_EQ(reason(), "NotReady");
}

TEST_F(RolloutTest, ARejectionAmongTheRestRollsEverybodyBack) {
  Join(10);
  RollOut();
  Edit();
  Step();
  ASSERT_EQ(Step(10), Status::Spreading);
  members[0].state.set_rejection("no");
  EXPECT_EQ(Step(), Status::RolledBack);
  EXPECT_EQ(Having(1), 10);
}

TEST_F(RolloutTest, ASidecarThatWasRejectingAlreadyHasNoVeto) {
  Join(3);
  members[0].state.set_rejection("no");
  members[0].state.set_rejected_before(true);
  RollOut();
  EXPECT_EQ(status().rejected(), 1);
}

TEST_F(RolloutTest, SilentSidecarsAreWaitedForOnlySoLong) {
  Join(30);
  Edit();
  Step();
  Canary().silent = true;
  EXPECT_EQ(Step(10), Status::Canary);
  EXPECT_EQ(Step(11), Status::Spreading);
  EXPECT_EQ(Step(), Status::Spreading);
  EXPECT_EQ(Step(11), Status::Complete);
  EXPECT_EQ(status().updated(), 29);
}

TEST_F(RolloutTest, CanariesThatKeepVanishingRollBack) {
  Join(10);
  Edit();
  Step();
  for (uint32_t attempt = 0; attempt < kMaxCanaryAttempts; ++attempt) {
    ASSERT_EQ(status().phase(), Status::Canary);
    Member& canary = Canary();
    roster.Leave(canary.stream);
    canary.silent = true;
    canary.assignment.Clear();
    Step(11);
  }
  EXPECT_EQ(reason(), "CanariesLost");
}

TEST_F(RolloutTest, ACanaryThatReconnectsInALongPauseIsNotLost) {
  Join(2);
  Edit();
  v1::Policy policy = *set.Find({"default", "web"});
  policy.mutable_spec()->mutable_rollout()->set_pause("1h");
  Put(policy);
  Step();
  roster.Leave(Canary().stream);
  Canary().silent = true;
  Step(60);
  EXPECT_EQ(status().attempts(), 1);
}

TEST_F(RolloutTest, ANewLeaderDoesNotTakeAnEmptyRosterForAnEmptyFleet) {
  led_for = absl::ZeroDuration();
  Edit();
  EXPECT_EQ(Step(1), Status::Pending);
  EXPECT_EQ(Step(6), Status::Complete);
}

TEST_F(RolloutTest, NoPhaseEndsWhileAReplicaIsUnheard) {
  Join(2);
  Edit();
  for (const Status::Phase phase : {Status::Pending, Status::Canary, Status::Spreading}) {
    unheard = "10.0.0.2:7692";
    EXPECT_EQ(Step(100), phase);
    EXPECT_THAT(fleet::ReadyCondition(status()).message(), HasSubstr(unheard));
    unheard.clear();
    Step();
    EXPECT_NE(reason(), "ReplicaUnheard");
  }
  EXPECT_EQ(status().phase(), Status::Complete);
}

TEST_F(RolloutTest, HarmThatIsSeenRollsBackThoughAReplicaIsUnheard) {
  Join(1);
  Edit();
  Step();
  unheard = "10.0.0.2:7692";
  Tally({0, 100}, {50, 100});
  EXPECT_EQ(Step(1), Status::RolledBack);
}

TEST_F(RolloutTest, AFollowerIsHeardOnlyWhileItsWordIsWholeAndFresh) {
  v1::RelayRequest relay;
  relay.set_replica("f");
  relay.set_whole(true);
  for (const bool partial : {true, false}) {
    EXPECT_FALSE(roster.Hears("f", now));
    relay.set_partial(partial);
    ASSERT_TRUE(roster.Relay(relay, now).ok());
  }
  EXPECT_TRUE(roster.Hears("f", now));
  EXPECT_FALSE(roster.Hears("f", now + 2 * Roster::kRelayFreshness));
}

TEST_F(RolloutTest, TheFirstSidecarsJudgeARevisionThatCompletedUntried) {
  Edit();
  ASSERT_EQ(Step(), Status::Complete);
  EXPECT_EQ(reason(), "Untried");
  Join(1);
  members[0].state.set_rejection("no");
  EXPECT_EQ(Step(), Status::Invalid);
  EXPECT_EQ(Having(1), 1);
  members[0].state.clear_rejection();
  EXPECT_EQ(Step(), Status::Complete);
  EXPECT_EQ(reason(), "RolledOut");
}

TEST_F(RolloutTest, ASidecarThatStartsAfterANewPolicyIsNeverWithoutIt) {
  Join(10);
  Edit();
  Join(10, "web", /*starting=*/true);
  Join(1, "db", /*starting=*/true);
  EXPECT_THAT(members[10].assignment.withheld(), HasSubstr("has yet to read the policy web"));
  EXPECT_EQ(members[20].assignments, 1);
  EXPECT_EQ(members[20].assignment.withheld(), "");
  for (const Status::Phase phase : {Status::Canary, Status::Canary}) {
    EXPECT_EQ(Step(), phase);
    for (int i = 10; i < 20; ++i) {
      EXPECT_EQ(members[i].assignment.policies_size(), 1);
      members[i].state.set_awaiting_policies(false);
    }
  }
  EXPECT_EQ(Having(1), 11);
}

TEST_F(RolloutTest, AFirstRevisionThatOnlyStartingSidecarsRejectIsNotTakenFromThem) {
  Edit();
  Join(2, "web", /*starting=*/true);
  Step();
  for (Member& member : members) member.state.set_rejection("no");
  EXPECT_EQ(Step(), Status::Invalid);
  EXPECT_EQ(Having(1), 2);
}

TEST_F(RolloutTest, AnInvalidFirstSpecHoldsStartingSidecarsUntilOneIsSeenToServeWithoutIt) {
  Edit();
  v1::Policy policy = *set.Find({"default", "web"});
  policy.mutable_spec()->clear_selector();
  Put(policy);
  Join(1, "web", /*starting=*/true);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Step(), Status::Invalid);
  EXPECT_THAT(members[0].assignment.withheld(), HasSubstr("needs a selector"));
  EXPECT_EQ(members[0].assignments, 2);
  Join(1);
  Step();
  EXPECT_EQ(reason(), "InvalidSpec");
  EXPECT_EQ(members[0].assignment.withheld(), "");
}

TEST_F(RolloutTest, AnUntriedRevisionThatIsRejectedCanBeRolledBack) {
  for (int revision = 1; revision <= 2; ++revision) {
    Edit();
    Step();
  }
  Join(1);
  members[0].state.set_rejection("no");
  ASSERT_EQ(Step(), Status::Invalid);
  Put(RollBack(*set.Find({"default", "web"}), 0, "ana", now).value());
  EXPECT_EQ(Having(1), 1);
}

TEST_F(RolloutTest, ABusySidecarIsTriedForAWholePauseIfTheCanariesWereIdle) {
  Join(2);
  Edit();
  Step();
  for (Member& member : members) member.state.set_busy(!member.assignment.trial());
  EXPECT_EQ(Step(10), Status::Canary);
  EXPECT_EQ(Having(1), 2);
  EXPECT_EQ(Step(9), Status::Canary);
  EXPECT_EQ(Step(1), Status::Spreading);
}

TEST_F(RolloutTest, RolloutsThatShareASidecarTakeTurns) {
  Join(2);
  Join(2, "db");
  Edit("api");
  Edit("db", "db");
  Edit();
  EXPECT_EQ(Step(), Status::Pending);
  EXPECT_THAT(fleet::ReadyCondition(status()).message(), HasSubstr("waits for the rollout of api"));
  EXPECT_EQ(status("db").phase(), Status::Canary);
  Step(10);
  EXPECT_EQ(Step(), Status::Canary);
}

TEST_F(RolloutTest, ANarrowerSelectorIsStagedToo) {
  Join(10);
  RollOut();
  Edit("web", "other");
  Step();
  EXPECT_EQ(Having(0), 1);
  Step(10);
  EXPECT_EQ(Step(), Status::Complete);
  EXPECT_EQ(Having(0), 10);
}

TEST_F(RolloutTest, TheStableRevisionOutlastsAnyNumberOfFailedEdits) {
  Join(2);
  RollOut();
  for (int i = 0; i < 2 * kMaxHistory; ++i) {
    Edit();
    Step();
  }
  Edit("web", "web", 0);
  EXPECT_EQ(Step(), Status::Invalid);
  EXPECT_EQ(status().history_size(), kMaxHistory);
  EXPECT_EQ(Having(1), 2);
}

TEST_F(RolloutTest, ARelayedSidecarCountsOnceAndIsForgottenWithItsFollower) {
  Join(1);
  v1::RelayRequest relay;
  relay.set_replica("f");
  EXPECT_FALSE(roster.Relay(relay, now).ok());
  relay.set_whole(true);
  ((*relay.mutable_changed())[1] = members[0].state).set_sequence(9);
  ASSERT_TRUE(roster.Relay(relay, now).ok());
  ASSERT_EQ(roster.All(now).size(), 1);
  EXPECT_EQ(roster.All(now)[0]->sequence(), 9);
  EXPECT_EQ(roster.All(now + 2 * Roster::kRelayLifetime)[0]->sequence(), 0);
}

TEST_F(RolloutTest, AnOrderStaysInItsNamespace) {
  Join(2);
  v1::OrderSidecarsRequest request;
  request.add_instance_ids("id1");
  for (const char* name : {"other", "default"}) {
    request.set_namespace_(name);
    roster.Order(request);
  }
  EXPECT_EQ(members[0].orders, 1);
  EXPECT_EQ(members[1].orders, 0);
}

TEST_F(RolloutTest, ASidecarThatWasAheadIsSentItsAssignmentOnceTheReplicaCatchesUp) {
  Join(1);
  members[0].state.set_store_version(2);
  roster.Update(members[0].stream, members[0].state);
  Edit("db", "db");
  EXPECT_EQ(members[0].assignments, 1);
  Edit("db", "db");
  EXPECT_EQ(members[0].assignments, 2);
}

}  // namespace
}  // namespace outrider::rollout
