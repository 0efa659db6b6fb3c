#include "proxy/discovery/feed.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "proxy/discovery/endpoint_set.h"

namespace outrider::discovery {
namespace {

constexpr char kFixed[] = "http://127.0.0.1:1";
constexpr char kOther[] = "http://127.0.0.1:2";
constexpr char kNamed[] = "http://orders.invalid";

// No name is looked up, since they may all wait.
std::vector<Resolution> Resolved(const std::vector<std::string>& urls,
                                 const EndpointSet& previous = {}) {
  return ResolveUrls(urls, {}, {.workers = 1, .names_may_wait = true}, previous).value();
}

Resolution Answered(Resolution resolution, const std::string& address) {
  resolution.SetAddresses(*Address::Resolve({address, 80}), Endpoint::Check::kPassing);
  return resolution;
}

TEST(Feed, APushKeepsTheEndpointsOfUrlsThatStayAndLeavesTheOldSetAlone) {
  Feed feed("orders", Resolved({kFixed}));
  const auto before = feed.current();
  const auto after = feed.Push(Resolved({kOther, kFixed}, *before));
  EXPECT_GT(after->version, before->version);
  ASSERT_EQ(before->Endpoints().size(), 1);
  ASSERT_EQ(after->Endpoints().size(), 2);
  EXPECT_EQ(after->Endpoints()[1], before->Endpoints()[0]);
}

TEST(Feed, APushDoesNotUndoALookUpThatEndedWhileItWasPrepared) {
  Feed feed("orders", Resolved({kNamed}));
  const std::vector<Resolution> prepared = Resolved({kNamed, kFixed}, *feed.current());
  ASSERT_NE(feed.Resolve(Answered(feed.current()->resolutions[0], "127.0.0.7")), nullptr);
  const auto pushed = feed.Push(prepared);
  EXPECT_FALSE(pushed->awaits_lookup());
  EXPECT_EQ(pushed->Endpoints()[0]->name, "127.0.0.7:80");
}

TEST(Feed, AnAnswerThatIsKnownOrIsForARemovedUrlMakesNoNewSet) {
  Feed feed("orders", Resolved({kNamed}));
  const Resolution answer = Answered(feed.current()->resolutions[0], "127.0.0.7");
  EXPECT_NE(feed.Resolve(answer), nullptr);
  EXPECT_EQ(feed.Resolve(answer), nullptr);
  feed.Push(Resolved({kFixed}));
  EXPECT_EQ(feed.Resolve(Answered(answer, "127.0.0.8")), nullptr);
}

TEST(ResolveUrls, HttpsWithoutCredentialsIsRefused) {
  EXPECT_FALSE(ResolveUrls({"https://127.0.0.1:1"}, {}, {}, {}).ok());
}

}  // namespace
}  // namespace outrider::discovery
