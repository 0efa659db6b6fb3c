// The control plane over a real server, without gRPC, whose races TSan has to be told to ignore.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "control/config/config_file.h"
#include "control/sidecar/control_api.h"
#include "control/sidecar/file_follower.h"
#include "control/sidecar/live_config.h"

namespace outrider::sidecar {
namespace {

using testing::HasSubstr;

constexpr char kFile[] = R"(
listeners: [{name: web, address: "127.0.0.1:0", routes: [{name: all, upstream: app}]}]
upstreams: [{name: app, endpoints: ["unix:no-application.sock"]}]
)";

LiveConfig::InForce InitialConfig() {
  config::Layers layers = {.file = config::ConfigFile::Parse("test", kFile)->config()};
  layers.defaults.mutable_options()->mutable_log()->set_level(v1::LOG_LEVEL_ERROR);
  return {.layers = layers, .merged = layers.Resolve().value()};
}

class ControlTest : public testing::Test {
 protected:
  uint32_t max_headers() const { return config_.in_force().merged.options().http().max_headers(); }

  void WriteFile(const std::string& options) const {
    std::ofstream(path_) << kFile << "options: " << options;
  }

  void Poll(int times) {
    while (times-- > 0) follower_.Poll();
  }

  const std::string path_ = testing::TempDir() + "/followed.yaml";
  const std::unique_ptr<server::Server> server_ =
      server::Server::Start(
          {.admin_address = "127.0.0.1:0", .workers = 2},
          config::ToProxyConfig(InitialConfig().merged, LiveConfig::kFirstVersion))
          .value();
  LiveConfig config_{*server_, InitialConfig()};
  ControlApi api_{*server_, config_};
  FileFollower follower_{config_, path_, kFile};
};

TEST_F(ControlTest, OperatorsWhoNameTheVersionTheySawNeverOverwriteEachOther) {
  constexpr int kOperators = 4;
  constexpr int kIncrements = 10;
  const uint32_t start = max_headers();
  const auto increment = [this] {
    for (int done = 0; done < kIncrements;) {
      const v1::GetConfigResponse seen = api_.GetConfig();
      v1::UpdateOptionsRequest request;
      request.set_expected_version(seen.version());
      request.mutable_options()->mutable_http()->set_max_headers(
          seen.config().options().http().max_headers() + 1);
      const absl::Status status = api_.UpdateOptions(request, {}).status();
      ASSERT_TRUE(status.ok() || absl::IsAborted(status)) << status;
      if (status.ok()) ++done;
      EXPECT_GT(api_.GetStatus().config_version(), seen.version());
    }
  };
  std::vector<std::jthread> operators;
  for (int i = 0; i < kOperators; ++i) operators.emplace_back(increment);
  operators.clear();
  EXPECT_EQ(max_headers(), start + kOperators * kIncrements);
  EXPECT_EQ(config_.in_force().version, LiveConfig::kFirstVersion + kOperators * kIncrements);
}

TEST_F(ControlTest, NoResumeCanUndoTheDrainBeforeAnExit) {
  std::jthread resumer([this] {
    while (api_.Resume({}).ok()) std::this_thread::yield();
  });
  const std::shared_ptr<const listener::Drain> drain = api_.DrainToExit({}).value();
  resumer.join();
  while (drain->progress().phase != listener::DrainPhase::kDrained) {
    ASSERT_NE(drain->progress().phase, listener::DrainPhase::kServing);
    std::this_thread::yield();
  }
}

TEST_F(ControlTest, AFileIsLoadedOnlyOnceItHasStoppedChanging) {
  WriteFile("{http: {max_headers: 10}}");
  Poll(1);
  WriteFile("{http: {max_headers: 100}}");
  Poll(1);
  EXPECT_EQ(config_.in_force().version, 1);
  Poll(1);
  EXPECT_EQ(max_headers(), 100);
  EXPECT_EQ(config_.in_force().version, 2);
}

TEST_F(ControlTest, AFileThatIsGoneLeavesTheConfigAndIsReportedUntilItIsBack) {
  std::filesystem::remove(path_);
  Poll(2);
  EXPECT_THAT(config_.file_error(), HasSubstr("it is gone"));
  std::ofstream(path_) << kFile;
  Poll(2);
  EXPECT_EQ(config_.file_error(), "");
  EXPECT_EQ(config_.in_force().version, 1);
}

TEST_F(ControlTest, AFileThatOnlyTheControlLayerMakesWholeIsRefused) {
  v1::UpdateOptionsRequest request;
  request.mutable_options()->mutable_buffer()->set_max_size(1 << 20);
  ASSERT_TRUE(api_.UpdateOptions(request, {}).ok());
  WriteFile("{buffer: {min_size: 256KiB}}");
  follower_.Reload();
  EXPECT_THAT(config_.file_error(), HasSubstr("followed.yaml:4:30: buffer.min_size"));
  EXPECT_THAT(config_.file_error(), HasSubstr("after a restart"));
}

TEST_F(ControlTest, ARefusedFileIsTriedAgain) {
  const std::string directory = testing::TempDir() + "/late";
  std::filesystem::remove(directory);
  std::ofstream(path_) << "options: {http: {max_headers: 10}}\n"
                       << "listeners: [{name: web, address: '127.0.0.1:0', routes: [{name: all, "
                       << "files: {directory: '" << directory << "'}}]}]";
  follower_.Reload();
  EXPECT_THAT(config_.file_error(), HasSubstr("cannot serve files"));
  std::filesystem::create_directory(directory);
  Poll(FileFollower::kPollsPerRetry);
  EXPECT_EQ(max_headers(), 10);
  EXPECT_EQ(config_.file_error(), "");
}

}  // namespace
}  // namespace outrider::sidecar
