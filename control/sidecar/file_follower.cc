#include "control/sidecar/file_follower.h"

#include <sys/stat.h>

#include <utility>

#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "proxy/log/log.h"

namespace outrider::sidecar {

bool FileFollower::CanFollow(const std::string& path) {
  struct stat status = {};
  return path != "-" && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

FileFollower::FileFollower(LiveConfig& config, std::string path, std::string loaded)
    : config_(config), path_(std::move(path)), tried_(std::move(loaded)), seen_(tried_) {}

void FileFollower::Poll() {
  const Content previous = std::exchange(seen_, Read());
  if (seen_ != previous) return;
  if (seen_ != tried_) {
    Load(seen_, /*is_retry=*/false);
  } else if (polls_until_retry_ && --*polls_until_retry_ == 0) {
    Load(seen_, /*is_retry=*/true);
  }
}

void FileFollower::Reload() {
  seen_ = Read();
  Load(seen_, /*is_retry=*/false);
}

FileFollower::Content FileFollower::Read() const {
  if (!CanFollow(path_))
    return config::Invalid("cannot read ", path_, ": it is gone, or is no longer a file");
  return config::ReadBoundedFile(path_);
}

absl::Status FileFollower::Apply(const Content& content) {
  if (!content.ok()) return content.status();
  const absl::StatusOr<config::ConfigFile> file = config::ConfigFile::Parse(path_, *content);
  if (!file.ok()) return file.status();
  const absl::StatusOr<v1::Config> flags = config_.in_force().layers.flags_over(file->config());
  if (!flags.ok()) return file->Locate(flags.status());
  const auto edit = [&](config::Layers& layers) {
    layers.file = file->config();
    layers.flags = *flags;
  };
  return file->Locate(config_.Change(edit, {}, {.source = "file", .by = path_}).status());
}

void FileFollower::Load(const Content& content, bool is_retry) {
  tried_ = content;
  const absl::Status status = Apply(content);
  const std::string error(status.message());
  const bool is_news = !is_retry || error != config_.file_error();
  config_.set_file_error(error);
  polls_until_retry_ = status.ok() ? std::nullopt : std::optional(kPollsPerRetry);
  if (!status.ok() && is_news) {
    Log(Severity::kError, "config refused", {{"source", "file"}, {"by", path_}, {"error", error}});
  }
}

}  // namespace outrider::sidecar
