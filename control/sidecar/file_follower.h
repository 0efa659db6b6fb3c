#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/sidecar/live_config.h"

namespace outrider::sidecar {

// Keeps a LiveConfig's file and flags layers as a restart would make them. For one thread.
//
// It compares content rather than wait for inotify, which would have to follow every link of a
// ConfigMap's chain, and sees nothing on a network file system.
class FileFollower {
 public:
  static constexpr std::chrono::milliseconds kPollPeriod{500};

  // A refused file is tried again after this many polls, since what it lacked, such as a
  // certificate or a free port, may have come.
  static constexpr int kPollsPerRetry = 10;

  // Whether `path` can be read more than once, as a pipe cannot.
  static bool CanFollow(const std::string& path);

  // `loaded` is the content that the file layer came from.
  FileFollower(LiveConfig& config, std::string path, std::string loaded);

  // Call it every kPollPeriod. New content is loaded once two polls in a row have seen it, so that
  // a file is not taken half-written.
  void Poll();

  // Loads the file now, changed or not.
  void Reload();

 private:
  using Content = absl::StatusOr<std::string>;

  Content Read() const;
  absl::Status Apply(const Content& content);
  void Load(const Content& content, bool is_retry);

  LiveConfig& config_;
  const std::string path_;
  Content tried_;
  Content seen_;
  std::optional<int> polls_until_retry_;
};

}  // namespace outrider::sidecar
