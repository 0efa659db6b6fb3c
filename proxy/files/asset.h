// Opening and reading files. What may block says so, and is for a helper thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace outrider::files {

// A file up to this size is read as it is opened. A larger one is read ahead this much at a time.
inline constexpr size_t kReadAheadSize = size_t{2} << 20;

// An open regular file, as it was when opened.
struct File {
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  bool exists() const { return fd >= 0; }

  int fd = -1;
  uint64_t size = 0;
  uint64_t version = 0;            // Differs after a write, a rename or a removal.
  std::optional<time_t> modified;  // None if its time says nothing about when it changed.
  std::string last_modified;
  std::string etag;
  // Of a file that was read as it was opened, if the process had room for one more.
  std::unique_ptr<char[]> copy;
  size_t copy_capacity = 0;
};

struct Coding {
  std::string_view name;
  std::string_view suffix;
};

// Each is preferred to those before it.
inline constexpr auto kCodings =
    std::to_array<Coding>({{"identity", ""}, {"gzip", ".gz"}, {"br", ".br"}});

// A file, and its compressed siblings.
struct Asset {
  size_t descriptors() const;
  // Whether none of them has been written, replaced or removed.
  bool IsCurrent() const;

  std::array<File, kCodings.size()> files;  // By coding. The first always exists.
  std::string_view media_type;
};

struct Lookup {
  std::shared_ptr<const Asset> asset;
  // If there is none, an errno. EISDIR is a directory, EXDEV a link that leaves `directory`, and
  // ENXIO a device, FIFO or socket.
  int error = 0;
};

// Opens `path`, which is empty or begins with a slash, inside `directory`. Blocks.
Lookup OpenAsset(const std::string& directory, const std::string& path);

// Whether an open's errno says that descriptors or memory have run out.
bool IsShortage(int error);

// Brings a range into the page cache. False if the file fails or ends too soon. Blocks.
bool ReadAhead(int fd, uint64_t offset, size_t size);

}  // namespace outrider::files
