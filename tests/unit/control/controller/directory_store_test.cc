#include "control/controller/directory_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/config_file.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/policy.h"
#include "control/config/fleet/policy_file.h"
#include "control/controller/rollout/assignment.h"

namespace outrider::controller {
namespace {

using ::testing::HasSubstr;

v1::Policy Sample(int streams = 500) {
  constexpr char kStart[] = R"(apiVersion: outrider.internal/v1alpha1
kind: ProxyPolicy
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  config: {options: {http2: {max_concurrent_streams: )";
  return fleet::ParsePolicies("", absl::StrCat(kStart, streams, "}}}"), "")->front();
}

std::string Error(const absl::Status& status) { return std::string(status.message()); }

class DirectoryStoreTest : public ::testing::Test {
 protected:
  DirectoryStoreTest() { mkdtemp(path.data()) == nullptr ? std::abort() : void(); }

  auto Open() {
    return DirectoryStore::Open(path, [](const std::shared_ptr<const rollout::PolicySet>&) {});
  }
  void Write(const std::string& text) { std::ofstream(path + "/policies.json") << text; }

  std::string path = ::testing::TempDir() + "/stateXXXXXX";
};

// The sample is as the first release wrote it. Never change it: add one for a new format.
TEST_F(DirectoryStoreTest, OpensFormatOneInTheMiddleOfARollout) {
  Write(*config::ReadBoundedFile("tests/unit/control/controller/format_1/policies.json"));
  const auto store = Open();
  ASSERT_TRUE(store.ok()) << store.status();
  const std::shared_ptr<const rollout::PolicySet> set = (*store)->current();
  const v1::Policy& policy = *set->Find({"default", "web"});
  EXPECT_TRUE(fleet::ValidatePolicy(policy).ok());
  std::string given;
  for (const char* id : {"83c5ce100d25b6d2", "9963b388a9c4fa01"}) {
    v1::Sidecar sidecar;
    sidecar.set_instance_id(id);
    sidecar.set_namespace_("default");
    (*sidecar.mutable_labels())["app"] = "web";
    given += fleet::ToJson(rollout::Selection(*set, sidecar).revisions.at(0)->spec().config());
  }
  EXPECT_EQ(given, R"({"options":{"http2":{"max_concurrent_streams":500}}})"
                   R"({"options":{"http2":{"max_concurrent_streams":300}}})");
}

TEST_F(DirectoryStoreTest, RefusesAndKeepsWhatItCannotRead) {
  for (const auto& [text, cause] : {std::pair(R"({"formatVersion":2,"new":1})", "has format 2"),
                                    std::pair(R"({"formatVersion":1,"poli)", "is damaged"),
                                    std::pair("{}", "is damaged"), std::pair("", "is damaged")}) {
    Write(text);
    EXPECT_THAT(Error(Open().status()), HasSubstr(cause));
    EXPECT_EQ(*config::ReadBoundedFile(path + "/policies.json"), text);
  }
}

TEST_F(DirectoryStoreTest, AStaleStatusAndAFailedWriteChangeNothing) {
  auto store = *Open();
  const v1::Policy first = *store->PutSpec(Sample());
  EXPECT_EQ(store->PutSpec(Sample())->metadata().generation(), 1);
  EXPECT_EQ(store->PutSpec(Sample(600))->metadata().generation(), 2);
  EXPECT_TRUE(absl::IsAborted(store->PutStatus(first)));
  ASSERT_EQ(mkdir((path + "/policies.json.new").c_str(), 0700), 0);
  const uint64_t version = store->current()->version();
  EXPECT_THAT(Error(store->Delete({"default", "web"})), HasSubstr("cannot write"));
  EXPECT_EQ(store->current()->version(), version);
  store.reset();
  EXPECT_EQ((*Open())->current()->Find({"default", "web"})->metadata().generation(), 2);
}

TEST_F(DirectoryStoreTest, AnnotationsCannotGrowTheFilePastItsLimit) {
  auto store = *Open();
  v1::Policy seen = *store->PutSpec(Sample());
  seen.mutable_status()->set_observed_generation(1);
  ASSERT_TRUE(store->PutStatus(seen).ok());
  v1::Policy annotated = Sample();
  (*annotated.mutable_metadata()->mutable_annotations())["a"].resize(DirectoryStore::kMaxFileBytes,
                                                                     'x');
  EXPECT_THAT(Error(store->PutSpec(annotated).status()), HasSubstr("more than 64 MiB"));
}

}  // namespace
}  // namespace outrider::controller
