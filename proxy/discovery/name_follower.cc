#include "proxy/discovery/name_follower.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "proxy/log/log.h"

namespace outrider::discovery {
namespace {

// However often endpoints fail, look-ups begin at least this far apart.
constexpr Duration kLookUpSpacing = std::chrono::milliseconds(200);

// DNS learns that a pod has gone a moment after its callers do. So a requested look-up is followed
// by more, at intervals that begin with this one and double until the TTL is shorter.
constexpr Duration kFirstFollowUp = std::chrono::seconds(1);

std::vector<Address> AddressesOf(const Resolution& resolution) {
  std::vector<Address> addresses;
  addresses.reserve(resolution.endpoints.size());
  for (const auto& endpoint : resolution.endpoints) addresses.push_back(endpoint->addresses[0]);
  return addresses;
}

// Takes out of `addresses` those that a fleet policy may not use.
absl::Status Confine(const Resolution& before, std::vector<Address>& addresses) {
  const std::optional<Confinement>& confinement = before.source->confinement();
  if (!confinement) return absl::OkStatus();
  absl::Status status = confinement->Filter(addresses);
  // Nothing could be checked, as when descriptors are short, so those that passed before stay.
  if (!status.ok() && !absl::IsInvalidArgument(status)) addresses = AddressesOf(before);
  return status;
}

}  // namespace

NameFollower::NameFollower(Loop& loop, Resolution start, Report report)
    : loop_(loop),
      resolution_(std::move(start)),
      report_(std::move(report)),
      record_(AddressesOf(resolution_)),
      timer_(loop.timers(), Callback::To<&NameFollower::LookUp>(this), TaskName::kDns) {
  timer_.Set(loop.now());
  resolution_.source->WatchRequests(loop, [this] { OnRequest(); });
}

void NameFollower::OnRequest() {
  next_is_requested_ = true;
  follow_up_ = kFirstFollowUp;
  if (!lookup_) timer_.Set(std::min(timer_.deadline(), lookup_began_ + kLookUpSpacing));
}

void NameFollower::LookUp() {
  next_is_requested_ = false;
  lookup_was_requested_ = resolution_.source->TakeRequest();
  lookup_began_ = MonotonicClock::now();
  const AddressText& name = resolution_.source->destination().url.address;
  lookup_ = std::make_unique<NameLookup>(loop_, name.host, name.port,
                                         Callback::To<&NameFollower::OnAnswer>(this));
}

void NameFollower::OnAnswer() {
  const NameAnswer& answer = lookup_->answer();
  const Duration wait = record_.Update(answer, loop_.now());
  timer_.Set(next_is_requested_ ? lookup_began_ + kLookUpSpacing
                                : loop_.now() + std::min(wait, follow_up_));
  if (!next_is_requested_ && follow_up_ <= wait) follow_up_ *= 2;

  std::vector<Address> addresses = record_.addresses();
  std::string cause = answer.error;
  if (const absl::Status status = Confine(resolution_, addresses); !status.ok()) {
    cause = std::string(status.message());
  }
  const Resolution before = resolution_;
  const std::string& host = resolution_.source->destination().url.address.host;
  resolution_.SetAddresses(addresses, first_check_);
  resolution_.error = cause.empty() ? "" : "cannot resolve " + host + ": " + cause;
  const bool changed = resolution_ != before;
  resolution_.fresh_as_of = lookup_began_;
  loop_.Retire(std::move(lookup_));
  if (changed || lookup_was_requested_) report_(resolution_);

  const std::string count = std::to_string(addresses.size());
  if (!cause.empty() && resolution_.error != before.error) {
    LogThrottled(Severity::kWarning, "look-up failed",
                 {{"name", host}, {"error", cause}, {"addresses_kept", count}});
  } else if (cause.empty() && resolution_.endpoints != before.endpoints) {
    LogThrottled(Severity::kInfo, "name resolved", {{"name", host}, {"addresses", count}});
  }
}

}  // namespace outrider::discovery
