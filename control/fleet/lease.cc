#include "control/fleet/lease.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "control/fleet/sleep.h"
#include "proxy/log/log.h"

namespace outrider::fleet {
namespace {

constexpr char kName[] = "outrider-controller";
constexpr int kRoundsPerDuration = 5;

// A third of the duration, rounded up.
std::chrono::seconds CallTimeout(const Lease::Settings& settings) {
  return (settings.duration + std::chrono::seconds(2)) / 3;
}

const std::string& HolderOf(const Json& lease) {
  return Dig(lease, {"spec", "holderIdentity"}).string_value();
}

}  // namespace

Lease::Lease(KubernetesApi& api, Settings settings)
    : api_(api),
      settings_(std::move(settings)),
      collection_("/apis/coordination.k8s.io/v1/namespaces/" + settings_.its_namespace + "/leases"),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Store::Leader Lease::leader() const {
  const std::lock_guard lock(mutex_);
  if (holder_ != settings_.address) return {.address = holder_};
  return {.is_self = Clock::now() < leads_until_};
}

void Lease::SetLeader(const std::string& holder, Clock::time_point until) {
  const std::lock_guard lock(mutex_);
  if (holder != holder_) Log(Severity::kInfo, "leader changed", {{"leader", holder}});
  holder_ = holder;
  leads_until_ = until;
}

void Lease::Run(const std::stop_token& stop) {
  absl::Status last;
  do {
    const absl::Status status = Contend(stop);
    if (!status.ok() && !absl::IsAborted(status) && status != last && !stop.stop_requested()) {
      Log(Severity::kError, "cannot use the lease", {{"error", std::string(status.message())}});
    }
    last = status;
  } while (SleepFor(Clock::duration(settings_.duration) / kRoundsPerDuration, stop));
  // If this fails, the others wait for it to expire.
  if (leader().is_self) Write("").IgnoreError();
}

absl::Status Lease::Contend(const std::stop_token& stop) {
  absl::StatusOr<Json> lease = api_.Call({.target = absl::StrCat(collection_, "/", kName),
                                          .timeout = CallTimeout(settings_),
                                          .stop = stop});
  if (absl::IsNotFound(lease.status())) lease = Json();
  if (!lease.ok()) return lease.status();
  // Expiry goes by this replica's clock and not by the times in the Lease, since clocks differ.
  if (ResourceVersionOf(*lease) != ResourceVersionOf(seen_)) seen_since_ = Clock::now();
  seen_ = *std::move(lease);
  const std::chrono::duration<double> term(
      Dig(seen_, {"spec", "leaseDurationSeconds"}).number_value());
  const std::string& holder = HolderOf(seen_);
  if (holder.empty() || holder == settings_.address || Clock::now() - seen_since_ > term) {
    return Write(settings_.address);
  }
  SetLeader(holder, {});
  return absl::OkStatus();
}

absl::Status Lease::Write(const std::string& holder) {
  const Clock::time_point began = Clock::now();
  const std::string now =
      absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone());
  const bool exists = !ResourceVersionOf(seen_).empty();
  const bool renews = holder == HolderOf(seen_);
  absl::StatusOr<Json> written = api_.Call(
      {.method = exists ? "PUT" : "POST",
       .target = exists ? absl::StrCat(collection_, "/", kName) : collection_,
       .body = absl::StrFormat(
           R"({"metadata":{"name":"%s","resourceVersion":%s},"spec":{"holderIdentity":%s,)"
           R"("leaseDurationSeconds":%d,"acquireTime":%s,"renewTime":"%s"}})",
           kName, ToJson(ResourceVersionOf(seen_)), ToJson(holder), settings_.duration.count(),
           ToJson(renews ? Dig(seen_, {"spec", "acquireTime"}).string_value() : now), now),
       .timeout = CallTimeout(settings_)});
  if (!written.ok()) return written.status();
  seen_ = *std::move(written);
  // It stops leading well before another may start.
  SetLeader(holder, began + Clock::duration(settings_.duration) * 2 / 3);
  return absl::OkStatus();
}

}  // namespace outrider::fleet
