#include "control/kube/informer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/unit/control/kube/scripted_api.h"

namespace outrider::kube {
namespace {

using ::testing::EndsWith;
using ::testing::StartsWith;

Json Pod(const std::string& name, const std::string& ip, const std::string& version = "1") {
  Json pod;
  pod["metadata"] = {{"namespace", "shop"}, {"name", name}, {"resourceVersion", version}};
  pod["status"]["podIP"] = ip;
  return pod;
}

Json Page(const std::vector<Json>& items, const std::string& version,
          const std::string& next = "") {
  Json page;
  page["metadata"] = {{"resourceVersion", version}, {"continue", next}};
  page["items"] = items;
  return page;
}

Json Event(const std::string& type, const Json& object) {
  return {{"type", type}, {"object", object}};
}

// Keeps each pod's address, and cannot read a pod that has none.
class InformerTest : public ::testing::Test {
 protected:
  using Addresses = Informer<std::string>;

  static std::optional<std::string> ReadAddress(const Json& pod) {
    const std::string& ip = TextAt(pod, {"status", "podIP"});
    return ip.empty() ? std::nullopt : std::optional(ip);
  }

  void Observe(const Addresses::Update& update) {
    std::string text = update.version + ":";
    for (const ObjectKey& key : update.changed) {
      const auto found = update.objects.find(key);
      absl::StrAppend(&text, " ", key.second, "=",
                      found == update.objects.end() ? "gone" : *found->second);
    }
    const std::lock_guard lock(mutex);
    updates.emplace_back(text, update.objects);
    updated.notify_all();
  }

  // Waits for an update, and returns its version and what changed. `cache` is then as it was.
  std::string Next() {
    std::unique_lock lock(mutex);
    updated.wait(lock, [this] { return !updates.empty(); });
    std::string text = updates.front().first;
    cache = updates.front().second;
    updates.pop_front();
    return text;
  }

  std::string After(const Json& reply) {
    api.Reply(reply);
    return Next();
  }

  ScriptedApi api;
  std::mutex mutex;
  std::condition_variable updated;
  std::deque<std::pair<std::string, Addresses::Objects>> updates;
  Addresses::Objects cache;
  Addresses informer{api,
                     {.path = "/pods?labelSelector=a", .plural = "pods"},
                     ReadAddress,
                     [this](const Addresses::Update& update) { Observe(update); }};
};

TEST_F(InformerTest, ReportsAListOnceAllItsPagesHaveCome) {
  api.Reply(Page({Pod("b", "2")}, "7", "x+/="));
  EXPECT_EQ(After(Page({Pod("a", "1")}, "7")), "7: a=1 b=2");
  EXPECT_FALSE(informer.synced());
  EXPECT_EQ(api.requests()[0].target, "/pods?labelSelector=a&limit=100&continue=");
  EXPECT_THAT(api.requests()[1].target, EndsWith("&continue=x%2B%2F%3D"));
}

TEST_F(InformerTest, AnEventReportsItsOwnKeyAndLeavesOtherValuesInPlace) {
  After(Page({Pod("a", "1"), Pod("b", "2")}, "7"));
  const auto untouched = cache.at({"shop", "a"});
  EXPECT_EQ(After(Event("MODIFIED", Pod("b", "3", "8"))), "8: b=3");
  EXPECT_EQ(After(Event("ADDED", Pod("c", "4", "9"))), "9: c=4");
  EXPECT_EQ(After(Event("DELETED", Pod("b", "3", "10"))), "10: b=gone");
  EXPECT_EQ(cache.size(), 2U);
  EXPECT_EQ(cache.at({"shop", "a"}), untouched);
  EXPECT_TRUE(informer.synced());
}

TEST_F(InformerTest, AChangeToAFieldThatIsNotKeptReportsNoKey) {
  After(Page({Pod("a", "1")}, "7"));
  Json labelled = Pod("a", "1", "8");
  labelled["metadata"]["labels"]["track"] = "canary";
  EXPECT_EQ(After(Event("MODIFIED", labelled)), "8:");
}

TEST_F(InformerTest, AnUnreadableObjectKeepsItsLastValue) {
  EXPECT_EQ(After(Page({Pod("a", "1"), Pod("b", "")}, "7")), "7: a=1");
  EXPECT_EQ(After(Event("MODIFIED", Pod("a", "", "8"))), "8:");
  EXPECT_EQ(After(Event("DELETED", Pod("b", "", "9"))), "9:");
  EXPECT_EQ(*cache.at({"shop", "a"}), "1");
}

TEST_F(InformerTest, AWatchThatEndsOrBreaksResumesFromTheLastVersionWithoutAList) {
  After(Page({Pod("a", "1")}, "7"));
  EXPECT_EQ(After(Event("BOOKMARK", Pod("", "", "20"))), "20:");
  api.Reply(Json());
  api.Reply(absl::UnavailableError("the connection was closed"));
  EXPECT_EQ(After(Event("MODIFIED", Pod("a", "2", "21"))), "21: a=2");
  const std::vector<Api::Request> requests = api.requests();
  ASSERT_EQ(requests.size(), 4U);
  EXPECT_THAT(requests[1].target, StartsWith("/pods?labelSelector=a&watch=true&"));
  EXPECT_THAT(requests[1].target, EndsWith("&resourceVersion=7"));
  EXPECT_THAT(requests[2].target, EndsWith("&resourceVersion=20"));
  EXPECT_THAT(requests[3].target, EndsWith("&resourceVersion=20"));
}

TEST_F(InformerTest, AVersionThatIsGoneBringsANewListAndOnlyItsDifferences) {
  After(Page({Pod("deleted", "1"), Pod("moved", "2"), Pod("same", "3")}, "7"));
  After(Event("BOOKMARK", Pod("", "", "8")));
  api.Reply(absl::OutOfRangeError("410"));
  EXPECT_EQ(After(Page({Pod("added", "4"), Pod("moved", "5"), Pod("same", "3", "80")}, "90")),
            "90: added=4 deleted=gone moved=5");
  EXPECT_FALSE(informer.synced());
  After(Event("BOOKMARK", Pod("", "", "91")));
  EXPECT_THAT(api.requests().back().target, EndsWith("&resourceVersion=90"));
}

TEST_F(InformerTest, AListThatFailsPartWayLeavesNothingBehind) {
  api.Reply(Page({Pod("a", "1")}, "7", "more"));
  api.Reply(absl::OutOfRangeError("the continue token has expired"));
  EXPECT_EQ(After(Page({Pod("b", "2")}, "9")), "9: b=2");
  EXPECT_THAT(api.requests()[2].target, EndsWith("&continue="));
}

}  // namespace
}  // namespace outrider::kube
