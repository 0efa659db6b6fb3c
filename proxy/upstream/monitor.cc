#include "proxy/upstream/monitor.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "proxy/log/log.h"

namespace outrider::upstream {
namespace {

// However often endpoints fail, look-ups begin at least this far apart.
constexpr Duration kLookUpSpacing = std::chrono::milliseconds(200);

// DNS hears of a pod's end a moment after the pod does. So an ask is followed by more look-ups, at
// intervals that begin with this one and double until the TTL is shorter.
constexpr Duration kFirstFollowUp = std::chrono::seconds(1);

std::vector<Address> AddressesOf(const Origin& origin) {
  std::vector<Address> addresses;
  for (const auto& endpoint : origin.state().endpoints) addresses.push_back(endpoint->addresses[0]);
  return addresses;
}

absl::Status Confine(const Origin& origin, std::vector<Address>& addresses) {
  if (!origin.confinement()) return absl::OkStatus();
  absl::Status status = origin.confinement()->Filter(addresses);
  // Nothing could be checked, as when descriptors are short, so those that passed before stay.
  if (!status.ok() && !absl::IsInvalidArgument(status)) addresses = AddressesOf(origin);
  return status;
}

}  // namespace

Monitor::Monitor(IoContext& io, std::shared_ptr<Origin> origin)
    : io_(io),
      origin_(std::move(origin)),
      record_(AddressesOf(*origin_)),
      timer_(io.loop.timers(), Callback::To<&Monitor::LookUp>(this), TaskName::kDns) {
  if (!origin_->follows_dns()) return;
  timer_.Set(io.loop.now());
  origin_->WatchAsks([&loop = io.loop, self = std::weak_ptr(self_)] {
    loop.Post([self] {
      if (const std::shared_ptr<Monitor*> monitor = self.lock()) (*monitor)->OnAsked();
    });
  });
}

void Monitor::OnAsked() {
  asked_ = true;
  follow_up_ = kFirstFollowUp;
  if (!lookup_) timer_.Set(std::min(timer_.deadline(), lookup_began_ + kLookUpSpacing));
}

void Monitor::SetHealthCheck(const std::optional<HealthCheck>& check) {
  if (check == check_) return;
  checkers_.clear();
  check_ = check;
  MatchCheckersToEndpoints();
}

void Monitor::LookUp() {
  asked_ = false;
  origin_->OnLookUpBegun();
  lookup_began_ = MonotonicClock::now();
  const AddressText& name = origin_->destination().url.address;
  lookup_ = std::make_unique<NameLookup>(io_.loop, name.host, name.port,
                                         Callback::To<&Monitor::OnAnswer>(this));
}

void Monitor::OnAnswer() {
  const NameAnswer& answer = lookup_->answer();
  const std::string& host = origin_->destination().url.address.host;
  const Origin::State before = origin_->state();
  const Duration wait = record_.Update(answer, io_.loop.now());
  timer_.Set(asked_ ? lookup_began_ + kLookUpSpacing : io_.loop.now() + std::min(wait, follow_up_));
  if (!asked_ && follow_up_ <= wait) follow_up_ *= 2;
  std::vector<Address> addresses = record_.addresses();
  std::string cause = answer.error;
  if (const absl::Status status = Confine(*origin_, addresses); !status.ok()) {
    cause = std::string(status.message());
  }
  const std::string error = cause.empty() ? "" : "cannot resolve " + host + ": " + cause;
  origin_->Update(addresses, check_ ? Endpoint::Check::kAwaited : Endpoint::Check::kPassing, error);
  origin_->OnLookUpEnded(lookup_began_);
  const std::string count = std::to_string(addresses.size());
  if (!error.empty() && error != before.error) {
    LogThrottled(Severity::kWarning, "look-up failed",
                 {{"name", host}, {"error", cause}, {"addresses_kept", count}});
  } else if (error.empty() && origin_->state().endpoints != before.endpoints) {
    LogThrottled(Severity::kInfo, "name resolved", {{"name", host}, {"addresses", count}});
  }
  io_.loop.Retire(std::move(lookup_));
  MatchCheckersToEndpoints();
}

void Monitor::MatchCheckersToEndpoints() {
  auto old = std::exchange(checkers_, {});
  for (const std::shared_ptr<Endpoint>& endpoint : origin_->state().endpoints) {
    if (!check_) {
      endpoint->check = Endpoint::Check::kPassing;
    } else if (!checkers_.insert(old.extract(endpoint.get())).inserted) {
      checkers_[endpoint.get()] = std::make_unique<HealthChecker>(io_, *origin_, endpoint, *check_);
    }
  }
}

}  // namespace outrider::upstream
