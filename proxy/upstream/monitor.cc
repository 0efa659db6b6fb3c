#include "proxy/upstream/monitor.h"

#include <string>
#include <utility>
#include <vector>

#include "proxy/log/log.h"

namespace outrider::upstream {
namespace {

std::vector<Address> AddressesOf(const Origin& origin) {
  std::vector<Address> addresses;
  for (const auto& endpoint : origin.state().endpoints) addresses.push_back(endpoint->addresses[0]);
  return addresses;
}

}  // namespace

Monitor::Monitor(IoContext& io, std::shared_ptr<Origin> origin)
    : io_(io),
      origin_(std::move(origin)),
      record_(AddressesOf(*origin_)),
      timer_(io.loop.timers(), Callback::To<&Monitor::LookUp>(this), TaskName::kDns) {
  if (origin_->follows_dns()) timer_.Set(io.loop.now());
}

void Monitor::SetHealthCheck(const std::optional<HealthCheck>& check) {
  if (check == check_) return;
  checkers_.clear();
  check_ = check;
  MatchCheckersToEndpoints();
}

void Monitor::LookUp() {
  const AddressText& name = origin_->destination().url.address;
  lookup_ = std::make_unique<NameLookup>(io_.loop, name.host, name.port,
                                         Callback::To<&Monitor::OnAnswer>(this));
}

void Monitor::OnAnswer() {
  const NameAnswer& answer = lookup_->answer();
  const std::string& host = origin_->destination().url.address.host;
  const Origin::State before = origin_->state();
  timer_.Set(io_.loop.now() + record_.Update(answer, io_.loop.now()));
  const std::string error =
      answer.error.empty() ? "" : "cannot resolve " + host + ": " + answer.error;
  origin_->Update(record_.addresses(),
                  check_ ? Endpoint::Check::kAwaited : Endpoint::Check::kPassing, error);
  const std::string count = std::to_string(record_.addresses().size());
  if (!error.empty() && error != before.error) {
    LogThrottled(Severity::kWarning, "look-up failed",
                 {{"name", host}, {"error", answer.error}, {"addresses_kept", count}});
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
      checkers_[endpoint.get()] = std::make_unique<HealthChecker>(io_, endpoint, *check_);
    }
  }
}

}  // namespace outrider::upstream
