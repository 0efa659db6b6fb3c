#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "proxy/log/log.h"
#include "proxy/tls/openssl.h"
#include "proxy/tls/pem_files.h"

namespace outrider::tls {

// Keeps a `Product` in step with the files that it is built from. It compares their contents,
// because no timestamp or inode shows every way of replacing a file. One thread at a time may
// refresh; any may call the rest.
template <typename Product>
class Reloader {
 public:
  using Build = std::function<absl::StatusOr<std::shared_ptr<Product>>(PemFiles&)>;

  static absl::StatusOr<std::shared_ptr<Reloader>> Start(std::vector<std::string> paths,
                                                         PemSupplier supplier, Build build) {
    std::shared_ptr<Reloader> reloader(
        new Reloader(std::move(paths), std::move(supplier), std::move(build)));
    if (const absl::StatusOr<bool> loaded = reloader->Load(); !loaded.ok()) return loaded.status();
    return reloader;
  }

  // Builds anew if the files have changed, and logs what came of it. Returns false if they cannot
  // be used. Callers that share a reloader each keep a `round`, so that the files are read only
  // once when all of them call in turn.
  bool Refresh(uint64_t& round) {
    if (std::exchange(round, round_) != round_) return true;
    round = ++round_;
    const absl::StatusOr<bool> changed = Load();
    if (!changed.ok() && changed.status() != last_refresh_) {
      Log(Severity::kError, "certificates not reloaded; the old ones still serve",
          {{"error", std::string(changed.status().message())}});
    } else if (changed.value_or(false)) {
      Log(Severity::kInfo, "certificates reloaded", {{"files", absl::StrJoin(paths_, ",")}});
    }
    last_refresh_ = changed.status();
    return changed.ok();
  }

  std::shared_ptr<Product> current() const {
    const std::scoped_lock lock(mutex_);
    return current_;
  }

  std::map<std::string, int64_t> expiries() const {
    const std::scoped_lock lock(mutex_);
    return expiries_;
  }

 private:
  Reloader(std::vector<std::string> paths, PemSupplier supplier, Build build)
      : paths_(std::move(paths)), supplier_(std::move(supplier)), build_(std::move(build)) {}

  // Returns whether the files differed from those of the current product.
  absl::StatusOr<bool> Load() {
    PemFiles files(supplier_);
    std::vector<Sha256> digests;
    for (const std::string& path : paths_) {
      if (absl::Status status = files.Read(path); !status.ok()) return status;
      digests.push_back(files.Digest(path));
    }
    if (current_ != nullptr && digests == digests_) return false;
    absl::StatusOr<std::shared_ptr<Product>> product = build_(files);
    if (!product.ok()) return product.status();
    digests_ = std::move(digests);
    const std::scoped_lock lock(mutex_);
    current_.swap(*product);
    expiries_ = files.expiries();
    return true;
  }

  const std::vector<std::string> paths_;
  const PemSupplier supplier_;  // Null for files on the disk.
  const Build build_;
  std::vector<Sha256> digests_;
  absl::Status last_refresh_;
  uint64_t round_ = 0;

  mutable std::mutex mutex_;  // Guards what follows.
  std::shared_ptr<Product> current_;
  std::map<std::string, int64_t> expiries_;
};

}  // namespace outrider::tls
