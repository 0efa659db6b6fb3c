#include "control/controller/directory_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "control/config/fleet/message_json.h"
#include "control/config/fleet/policy.h"
#include "control/kube/json.h"
#include "control/process/replace_file.h"

namespace outrider::controller {
namespace {

absl::Status Cannot(const char* verb, const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  return absl::FailedPreconditionError(absl::StrCat("cannot ", verb, " ", path, ": ", cause));
}

// By the clock, so that sidecars also follow a directory that was replaced or restored.
uint64_t VersionAfter(uint64_t version) {
  return std::max<uint64_t>(version + 1, absl::ToUnixMicros(absl::Now()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> DirectoryStore::Open(const std::string& path,
                                                            Observer observer) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0700) != 0 && errno != EEXIST) {
      return Cannot("make the state directory", path);
    }
  }
  Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return Cannot("open the state directory", path);
  if (flock(directory.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return Cannot("lock", path);
    return absl::FailedPreconditionError("another controller is using " + path +
                                         "; stop it, or pass another --state");
  }
  std::unique_ptr<DirectoryStore> store(
      new DirectoryStore(path + "/policies.json", std::move(directory), std::move(observer)));
  if (absl::Status status = store->Load(); !status.ok()) return status;
  return store;
}

DirectoryStore::DirectoryStore(std::string file, Fd directory, Observer observer)
    : Store(std::move(observer)), file_(std::move(file)), directory_(std::move(directory)) {}

absl::Status DirectoryStore::Load() {
  rollout::PolicySet set;
  if (const std::ifstream file(file_); file) {
    std::ostringstream text;
    text << file.rdbuf();
    // A newer format is told apart first, since it may have fields that this release refuses.
    const int64_t format =
        kube::IntegerAt(kube::ParseJson(text.str()).value_or(kube::Json()), {"formatVersion"});
    if (format > kFormatVersion) {
      return absl::FailedPreconditionError(
          absl::StrCat(file_, " has format ", format, ", and this release reads up to ",
                       kFormatVersion, "; run the release that wrote it"));
    }
    v1::PolicyArchive archive;
    absl::Status status = fleet::FromJson(text.str(), fleet::UnknownFields::kRefuse, archive);
    uint64_t version = 0;
    if (archive.format_version() == 0 || !absl::SimpleAtoi(archive.resource_version(), &version)) {
      status.Update(absl::DataLossError("it has no version"));
    }
    if (!status.ok()) {
      return absl::DataLossError(absl::StrCat(file_, " is damaged (", status.message(),
                                              "); restore it, or move it away to start empty"));
    }
    rollout::PolicySet::Changes all;
    for (const v1::Policy& policy : archive.policies()) all.insert(rollout::PolicySet::Put(policy));
    set = set.With(all, VersionAfter(version));
  } else if (errno != ENOENT) {
    return Cannot("read", file_);
  }
  Publish(std::move(set));
  return absl::OkStatus();
}

absl::Status DirectoryStore::Commit(const rollout::PolicySet::Key& key, v1::Policy* policy,
                                    Size size) {
  const std::shared_ptr<const rollout::PolicySet> before = current();
  const uint64_t next = VersionAfter(before->version());
  const std::string version = std::to_string(next);
  rollout::PolicySet::Changes change = {{key, nullptr}};
  if (policy != nullptr) {
    policy->mutable_metadata()->set_resource_version(version);
    if (policy->metadata().uid().empty()) policy->mutable_metadata()->set_uid(version);
    change = {rollout::PolicySet::Put(*policy)};
  }
  rollout::PolicySet set = before->With(change, next);
  v1::PolicyArchive archive;
  archive.set_format_version(kFormatVersion);
  archive.set_resource_version(version);
  for (const v1::Policy* each : set.All()) *archive.add_policies() = *each;
  const std::string text = fleet::ToJson(archive) + "\n";
  if (size == Size::kLimited && text.size() > kMaxFileBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the policies would take more than ",
                                                     kMaxFileBytes >> 20, " MiB; delete some"));
  }
  if (absl::Status status = process::ReplaceFile(file_, text, 0600); !status.ok()) return status;
  if (fsync(directory_.get()) != 0) return Cannot("write", file_);
  Publish(std::move(set));
  return absl::OkStatus();
}

absl::StatusOr<v1::Policy> DirectoryStore::PutSpec(const v1::Policy& policy) {
  const std::lock_guard lock(write_mutex_);
  const rollout::PolicySet::Key key = rollout::PolicySet::KeyOf(policy);
  const v1::Policy* old = current()->Find(key);
  v1::Policy stored = old != nullptr ? *old : policy;
  v1::PolicyMetadata& metadata = *stored.mutable_metadata();
  metadata.MergeFrom(policy.metadata());
  if (old == nullptr || !fleet::SameSpec(old->spec(), policy.spec())) {
    metadata.set_generation(metadata.generation() + 1);
    *stored.mutable_spec() = policy.spec();
  }
  if (absl::Status status = Commit(key, &stored, Size::kLimited); !status.ok()) return status;
  return stored;
}

absl::Status DirectoryStore::PutStatus(const v1::Policy& policy) {
  const std::lock_guard lock(write_mutex_);
  const rollout::PolicySet::Key key = rollout::PolicySet::KeyOf(policy);
  const v1::Policy* old = current()->Find(key);
  if (old == nullptr ||
      old->metadata().resource_version() != policy.metadata().resource_version()) {
    return absl::AbortedError("the policy has changed meanwhile");
  }
  v1::Policy stored = *old;
  *stored.mutable_status() = policy.status();
  return Commit(key, &stored, Size::kAny);
}

absl::Status DirectoryStore::Delete(const rollout::PolicySet::Key& key) {
  const std::lock_guard lock(write_mutex_);
  return Commit(key, nullptr, Size::kAny);
}

}  // namespace outrider::controller
