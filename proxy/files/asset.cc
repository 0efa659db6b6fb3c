#include "proxy/files/asset.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proxy/event/fd.h"
#include "proxy/files/helper_threads.h"
#include "proxy/files/media_type.h"
#include "proxy/http/date.h"

namespace outrider::files {
namespace {

constexpr size_t kReadSize = size_t{64} << 10;

// The start of 1981. Reproducible builds date every file to 1970 or 1980, whatever its content.
constexpr time_t kEarliestRealTime = 347'155'200;

// For the copies of all files, those that only a slow client still holds included.
constexpr size_t kMaxCopiedBytes = size_t{8} << 20;
std::atomic<size_t> copied_bytes = 0;

// Unlike absl::Hash, the same in every process.
uint64_t Digest(uint64_t so_far, std::string_view bytes) {
  return so_far * 0x9e3779b97f4a7c15 + std::hash<std::string_view>()(bytes);
}

bool Describe(int fd, int flags, struct statx& status) {
  return statx(fd, "", AT_EMPTY_PATH | flags, STATX_BASIC_STATS, &status) == 0;
}

uint64_t VersionOf(const struct statx& status) {
  const auto nanoseconds = [](const statx_timestamp& time) {
    return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
  };
  const std::array<uint64_t, 5> facts = {status.stx_ino, status.stx_size, status.stx_nlink,
                                         nanoseconds(status.stx_mtime),
                                         nanoseconds(status.stx_ctime)};
  return Digest(0, {reinterpret_cast<const char*>(facts.data()), sizeof facts});
}

std::string LinkTo(const Fd& fd) { return absl::StrCat("/proc/self/fd/", fd.get()); }

// Where the kernel says that it is, with a final slash. Empty, with errno set, on failure.
std::string PlaceOf(const Fd& fd) {
  std::array<char, PATH_MAX> text;
  const ssize_t size = readlink(LinkTo(fd).c_str(), text.data(), text.size());
  if (size < 0) {
    if (errno == ENOENT) errno = ENOSYS;  // It is /proc that is missing, not the file.
    return {};
  }
  std::string place(text.data(), size);
  return place.ends_with('/') ? place : place + '/';
}

// An ETag made of the bytes is the same on every replica. Returns an errno, or zero.
int ReadWhole(File& file, uint64_t& digest) {
  std::array<char, kReadSize> buffer;
  const uint64_t expected = std::exchange(file.size, 0);
  if ((copied_bytes += expected) <= kMaxCopiedBytes) {
    file.copy = std::make_unique_for_overwrite<char[]>(expected);
    file.copy_capacity = expected;
  } else {
    copied_bytes -= expected;
  }
  while (file.size < expected) {
    char* into = file.copy != nullptr ? file.copy.get() + file.size : buffer.data();
    const ssize_t count = read(file.fd, into, std::min(expected - file.size, kReadSize));
    if (count < 0) return errno;
    if (count == 0) break;
    digest = Digest(digest, {into, into + count});
    file.size += count;
  }
  return 0;
}

// O_PATH follows links but opens nothing, and what it found is what is checked and then opened, so
// neither a device nor a link that changes meanwhile can do harm. RESOLVE_BENEATH would need Linux
// 5.6, and refuses absolute links that stay inside. Returns an errno, or zero.
int Open(const Fd& root, std::string_view root_place, const std::string& path, File& file) {
  const Fd found(openat(root.get(), path.c_str(), O_PATH | O_CLOEXEC));
  if (!found.valid()) return errno;
  const std::string place = PlaceOf(found);
  if (place.empty()) return errno;
  if (!place.starts_with(root_place)) return EXDEV;
  struct statx status;
  if (!Describe(found.get(), 0, status)) return errno;
  if (!S_ISREG(status.stx_mode)) return S_ISDIR(status.stx_mode) ? EISDIR : ENXIO;
  file.fd = open(LinkTo(found).c_str(), O_RDONLY | O_CLOEXEC);
  // A network file system refreshes what it knows as the file is opened.
  if (!file.exists() || !Describe(file.fd, 0, status)) return errno;
  file.size = status.stx_size;
  file.version = VersionOf(status);
  if (status.stx_mtime.tv_sec >= kEarliestRealTime) {
    file.modified = std::min<time_t>(status.stx_mtime.tv_sec, time(nullptr));  // RFC 9110 §8.8.2.1.
    file.last_modified = FormatDate(*file.modified);
  }
  uint64_t digest = 0;
  if (file.size > kReadAheadSize) {
    digest = file.version;
  } else if (const int error = ReadWhole(file, digest); error != 0) {
    return error;
  }
  file.etag = absl::StrCat("\"", absl::Hex(file.size), "-", absl::Hex(digest), "\"");
  return 0;
}

Lookup OpenOnce(const std::string& directory, const std::string& path) {
  const Fd root(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const std::string root_place = root.valid() ? PlaceOf(root) : "";
  if (root_place.empty()) return {.error = errno};
  auto asset = std::make_shared<Asset>();
  for (size_t i = 0; i < kCodings.size(); ++i) {
    File& file = asset->files[i];
    const int error = Open(root, root_place, ("." + path).append(kCodings[i].suffix), file);
    if (error != 0 && (i == 0 || file.exists() || IsShortage(error))) return {.error = error};
  }
  asset->media_type = MediaTypeOf(path);
  return {.asset = std::move(asset)};
}

}  // namespace

// The last close of a removed file frees its blocks, which takes long if they are many.
File::~File() {
  if (!exists()) return;
  copied_bytes -= copy_capacity;
  if (size <= kReadAheadSize || !RunOnHelperThread([fd = fd] { close(fd); })) close(fd);
}

size_t Asset::descriptors() const { return std::ranges::count_if(files, &File::exists); }

bool Asset::IsCurrent() const {
  return std::ranges::all_of(files, [](const File& file) {
    struct statx status;
    return !file.exists() ||
           (Describe(file.fd, AT_STATX_DONT_SYNC, status) && VersionOf(status) == file.version);
  });
}

Lookup OpenAsset(const std::string& directory, const std::string& path) {
  Lookup lookup = OpenOnce(directory, path);
  // A link may have been swapped, and its old target removed, while the kernel followed it.
  if (lookup.error == ENOENT || lookup.error == EXDEV) lookup = OpenOnce(directory, path);
  return lookup;
}

bool IsShortage(int error) { return error == EMFILE || error == ENFILE || error == ENOMEM; }

// Sending to /dev/null waits for the pages and copies none. Unlike RWF_NOWAIT and mincore, it works
// on overlayfs and for files that are not ours.
bool ReadAhead(int fd, uint64_t offset, size_t size) {
  const Fd sink(open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (!sink.valid()) return true;  // A shortage should not cut a response that has begun.
  auto at = static_cast<off_t>(offset);
  while (size > 0) {
    const ssize_t sent = sendfile(sink.get(), fd, &at, size);
    if (sent <= 0) return false;
    size -= sent;
  }
  return true;
}

}  // namespace outrider::files
