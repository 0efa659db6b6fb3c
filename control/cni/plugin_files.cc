#include "control/cni/plugin_files.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/cni/plugin.h"
#include "control/config/config_file.h"
#include "control/process/random_id.h"
#include "control/process/replace_file.h"
#include "control/standalone/programs.h"

namespace outrider::cni {
namespace {

namespace fs = std::filesystem;

constexpr char kLauncher[] = "launcher";
constexpr size_t kMaxProgramBytes = 1 << 30;

absl::Status Outcome(const char* verb, const fs::path& path, const std::error_code& error) {
  if (!error) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot ", verb, " ", path.native(), ": ", error.message()));
}

// Not valid, with errno set, if it cannot be had.
Fd LockFolder(const fs::path& folder, int operation) {
  Fd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return lock.valid() && flock(lock.get(), operation) == 0 ? std::move(lock) : Fd();
}

bool HasLiveInstaller(const fs::path& copy) {
  return !LockFolder(copy, LOCK_EX | LOCK_NB).valid() && errno == EWOULDBLOCK;
}

std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    entries.push_back(each->path());
  }
  return entries;
}

// The files that this process runs from, by the names that the launcher and the loader look for.
std::map<std::string, std::string> RunningFiles() {
  std::map<std::string, std::string> files = {{"outrider", "/proc/self/exe"}};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* found) {
        const fs::path path = object->dlpi_name;
        if (!path.has_parent_path()) return 0;  // The program itself, or the kernel's vDSO.
        const bool is_loader = object->dlpi_addr == getauxval(AT_BASE);
        static_cast<decltype(files)*>(found)->emplace(
            is_loader ? "loader" : path.filename().native(), path.native());
        return 0;
      },
      &files);
  return files;
}

}  // namespace

PluginFiles::PluginFiles(fs::path folder)
    : folder_(std::move(folder)),
      link_(folder_ / kPluginName),
      copies_(link_.native() + ".d"),
      own_(copies_ / process::NewRandomId()) {}

absl::StatusOr<Fd> PluginFiles::TakeTurn() const {
  Fd turn = LockFolder(folder_, LOCK_EX);
  if (turn.valid()) return turn;
  return Outcome("lock", folder_, {errno, std::generic_category()});
}

absl::Status PluginFiles::CompleteCopy() {
  std::error_code error;
  if (fs::create_directories(own_, error) || !lock_.valid()) lock_ = LockFolder(own_, LOCK_SH);
  if (error) return Outcome("make", own_, error);
  for (const auto& [name, source] : RunningFiles()) {
    if (fs::exists(own_ / name, error)) continue;
    const absl::StatusOr<std::string> bytes = config::ReadBoundedFile(source, kMaxProgramBytes);
    if (!bytes.ok()) return bytes.status();
    if (absl::Status status = process::ReplaceFile(own_ / name, *bytes, 0755); !status.ok())
      return status;
  }
  if (fs::exists(own_ / kLauncher, error)) return absl::OkStatus();
  return process::ReplaceFile(own_ / kLauncher, standalone::CniLauncher(), 0755);
}

absl::StatusOr<bool> PluginFiles::Install() {
  if (absl::Status status = CompleteCopy(); !status.ok()) return status;
  std::error_code error;
  const fs::path linked = fs::read_symlink(link_, error);
  const bool links = error || !HasLiveInstaller(folder_ / linked.parent_path()) || !Check().ok();
  if (links) {
    // It is relative, since the node has the folder at another path.
    const fs::path draft = own_ / "link";
    fs::remove(draft, error);
    fs::create_symlink(copies_.filename() / own_.filename() / kLauncher, draft, error);
    if (!error) fs::rename(draft, link_, error);
    if (error) return Outcome("make", link_, error);
  } else {
    // A turn later than the link has moved, so that a plugin that was starting finds its files.
    for (const fs::path& copy : EntriesOf(copies_)) {
      if (!HasLiveInstaller(copy)) fs::remove_all(copy, error);
    }
  }
  return links;
}

absl::Status PluginFiles::Check() const {
  if (access(link_.c_str(), X_OK) == 0) return absl::OkStatus();
  return Outcome("run", link_, {errno, std::generic_category()});
}

absl::Status PluginFiles::CheckNeighbours() const {
  const auto is_other = [this](const fs::path& entry) {
    return entry != link_ && entry != copies_;
  };
  if (std::ranges::any_of(EntriesOf(folder_), is_other)) return absl::OkStatus();
  return absl::UnavailableError(
      folder_.native() +
      " has no other plugin yet; if the node keeps them elsewhere, install with --cni-bin-dir");
}

bool PluginFiles::Leave() {
  lock_.Close();
  return std::ranges::none_of(EntriesOf(copies_), HasLiveInstaller);
}

absl::Status PluginFiles::RemoveAll() const {
  std::error_code error;
  fs::remove(link_, error);
  if (!error) fs::remove_all(copies_, error);
  return Outcome("remove", link_, error);
}

}  // namespace outrider::cni
