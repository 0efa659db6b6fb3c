#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "control/controller/store.h"
#include "proxy/event/fd.h"

namespace outrider::controller {

// Policies in one file of a local directory, for a lone controller. Each write replaces the file
// whole, and is on disk before anybody hears of it.
class DirectoryStore final : public Store {
 public:
  static constexpr uint32_t kFormatVersion = 1;
  static constexpr size_t kMaxFileBytes = 64 << 20;

  // Makes the directory if need be, and locks it. A file that cannot be read is left as it is.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path, Observer observer);

  bool synced() const override { return true; }
  Leader leader() const override { return {.is_self = true}; }
  absl::StatusOr<v1::Policy> PutSpec(const v1::Policy& policy) override;
  absl::Status PutStatus(const v1::Policy& policy) override;
  absl::Status Delete(const rollout::PolicySet::Key& key) override;

 private:
  // Only `PutSpec` is held to kMaxFileBytes: a rollout can always end, and a policy be deleted.
  enum class Size : bool { kAny, kLimited };

  DirectoryStore(std::string file, Fd directory, Observer observer);

  absl::Status Load();

  // Writes the file with `policy` under `key`, and fills in its version. Null deletes the key.
  absl::Status Commit(const rollout::PolicySet::Key& key, v1::Policy* policy, Size size);

  const std::string file_;
  const Fd directory_;
  std::mutex write_mutex_;
};

}  // namespace outrider::controller
