#include "proxy/tls/reloader.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "proxy/log/log.h"

namespace outrider::tls {

Reloader::Reloader(std::vector<std::string> paths, Build build)
    : paths_(std::move(paths)), build_(std::move(build)) {}

absl::StatusOr<bool> Reloader::Load() {
  PemFiles files;
  std::vector<Sha256> digests;
  for (const std::string& path : paths_) {
    if (absl::Status status = files.Read(path); !status.ok()) return status;
    digests.push_back(files.Digest(path));
  }
  if (context_ != nullptr && digests == digests_) return false;
  absl::StatusOr<Owned<SSL_CTX>> context = build_(files);
  if (!context.ok()) return context.status();
  digests_ = std::move(digests);
  const std::scoped_lock lock(mutex_);
  context_.swap(*context);
  expiries_ = files.expiries();
  return true;
}

void Reloader::Refresh() {
  const absl::StatusOr<bool> changed = Load();
  if (!changed.ok()) {
    failures_.fetch_add(1, std::memory_order_relaxed);
    if (changed.status() != last_refresh_) {
      Log(Severity::kError, "certificates not reloaded; the old ones still serve",
          {{"error", std::string(changed.status().message())}});
    }
  } else if (*changed) {
    Log(Severity::kInfo, "certificates reloaded", {{"files", absl::StrJoin(paths_, ",")}});
  }
  last_refresh_ = changed.status();
}

Owned<SSL> Reloader::NewSsl() const {
  Owned<SSL_CTX> context;
  {
    const std::scoped_lock lock(mutex_);
    SSL_CTX_up_ref(context_.get());
    context.reset(context_.get());
  }
  return Owned<SSL>(SSL_new(context.get()));
}

std::map<std::string, int64_t> Reloader::expiries() const {
  const std::scoped_lock lock(mutex_);
  return expiries_;
}

}  // namespace outrider::tls
