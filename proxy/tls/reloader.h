#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/tls/openssl.h"
#include "proxy/tls/pem_files.h"

namespace outrider::tls {

// Keeps an OpenSSL context in step with the files that it is built from. It compares their
// contents, because no timestamp or inode shows every way of replacing a file. One thread at a time
// may load or refresh; any may call the rest.
class Reloader {
 public:
  using Build = std::function<absl::StatusOr<Owned<SSL_CTX>>(PemFiles&)>;

  Reloader(std::vector<std::string> paths, Build build);

  // Builds a context if the files differ from those of the current one, and says whether they did.
  absl::StatusOr<bool> Load();

  // Loads, and logs what came of it. A failure is counted each time and logged once.
  void Refresh();

  // Only after a successful load. Null if memory is short.
  Owned<SSL> NewSsl() const;

  std::map<std::string, int64_t> expiries() const;
  uint64_t failures() const { return failures_.load(std::memory_order_relaxed); }

 private:
  const std::vector<std::string> paths_;
  const Build build_;
  std::vector<Sha256> digests_;
  absl::Status last_refresh_;
  std::atomic<uint64_t> failures_ = 0;

  mutable std::mutex mutex_;  // Guards what follows.
  Owned<SSL_CTX> context_;
  std::map<std::string, int64_t> expiries_;
};

}  // namespace outrider::tls
