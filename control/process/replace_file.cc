#include "control/process/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace outrider::process {
namespace {

bool WriteDraft(const std::string& path, std::string_view bytes, mode_t mode) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
  if (fd < 0) return false;
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) bytes.remove_prefix(written);
  }
  const bool is_whole = bytes.empty() && fchmod(fd, mode) == 0 && fsync(fd) == 0;
  return close(fd) == 0 && is_whole;
}

}  // namespace

absl::Status ReplaceFile(const std::string& path, std::string_view bytes, mode_t mode) {
  const std::string draft = path + ".new";
  if (WriteDraft(draft, bytes, mode) && std::rename(draft.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  unlink(draft.c_str());
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", path, ": ", std::strerror(error)));
}

}  // namespace outrider::process
