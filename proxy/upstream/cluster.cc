#include "proxy/upstream/cluster.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "proxy/log/log.h"

namespace outrider::upstream {
namespace {

// A request at an endpoint that lags counts for this many.
constexpr int64_t kLagWeight = 8;
constexpr uint32_t kMaxEjectionMultiple = 6;

bool IsBusy(Cluster::Member& member) {
  return member.load.active.value() > 0 || member.pool.InUse();
}

}  // namespace

Cluster::Cluster(IoContext& io, std::string name, std::shared_ptr<ClusterStats> stats,
                 size_t worker, size_t workers)
    : io_(io),
      name_(std::move(name)),
      stats_(std::move(stats)),
      worker_(worker),
      workers_(workers),
      turn_(worker),
      random_(MonotonicClock::now().time_since_epoch().count()) {}

Cluster::Member::~Member() {
  if (pool.silent()) --endpoint.silent_pools;
}

void Cluster::Member::OnSilenceChanged() {
  if (!pool.silent()) {
    --endpoint.silent_pools;
  } else if (endpoint.silent_pools++ == 0) {
    cluster.NoteEjection(endpoint, "it has stopped answering");
  }
}

// The endpoints.

void Cluster::Configure(const Policy& policy, std::vector<std::shared_ptr<Origin>> origins) {
  policy_ = policy;
  origins_ = std::move(origins);
  Refresh();
}

void Cluster::Refresh() {
  changes_seen_ = Origin::changes();
  std::map<const Endpoint*, std::unique_ptr<Member>> old;
  for (std::unique_ptr<Member>& member : members_) {
    const Endpoint* endpoint = &member->endpoint;
    old[endpoint] = std::move(member);
  }
  members_.clear();
  awaits_lookup_ = false;
  Pool::Terms terms = {.connect_timeout = policy_.connect_timeout};
  // With none at all, this worker's requests could never be served.
  if (policy_.max_connections) {
    terms.max_connections = std::max<size_t>(ShareOf(*policy_.max_connections), 1);
  }
  for (const std::shared_ptr<Origin>& origin : origins_) {
    const Origin::State state = origin->state();
    awaits_lookup_ = awaits_lookup_ || state.awaits_lookup();
    lookup_error_ = state.error;
    for (const std::shared_ptr<Endpoint>& endpoint : state.endpoints) {
      auto kept = old.extract(endpoint.get());
      Member& member = *members_.emplace_back(kept ? std::move(kept.mapped())
                                                   : std::make_unique<Member>(*this, endpoint));
      terms.bytes_only = endpoint->url.scheme == EndpointUrl::Scheme::kTcp;
      terms.tunnels = &member.load.active;
      member.pool.SetTerms(terms);
    }
  }
  size_ = members_.size();
  for (auto& [endpoint, member] : old) members_.push_back(std::move(member));
  for (size_t i = 0; i < members_.size(); ++i) members_[i]->gone = i >= size_;
}

bool Cluster::AskAgain() {
  for (const std::shared_ptr<Origin>& origin : origins_) origin->AskAgain();
  return std::ranges::any_of(origins_, &Origin::follows_dns);
}

bool Cluster::IsFreshAsOf(MonotonicTime time) const {
  return std::ranges::all_of(origins_, [time](const auto& origin) {
    return !origin->follows_dns() || origin->fresh_as_of() >= time;
  });
}

void Cluster::Tidy() {
  if (changes_seen_ != Origin::changes()) Refresh();
  for (const auto& member : members_) member->pool.Tidy();
  members_.erase(std::remove_if(members_.begin() + static_cast<ptrdiff_t>(size_), members_.end(),
                                [](const auto& member) { return !IsBusy(*member); }),
                 members_.end());
}

bool Cluster::Sending() {
  return std::ranges::any_of(members_, [](const auto& member) { return member->pool.Sending(); });
}

bool Cluster::InUse() {
  return std::ranges::any_of(members_, [](const auto& member) { return IsBusy(*member); });
}

bool Cluster::AnyAnswers() const {
  return std::ranges::any_of(current(), [](const auto& each) { return !each->endpoint.silent(); });
}

std::vector<Address> Cluster::Addresses() const {
  std::vector<Address> all;
  for (const auto& member : current()) {
    all.insert(all.end(), member->endpoint.addresses.begin(), member->endpoint.addresses.end());
  }
  return all;
}

void Cluster::OnOptionsChanged() {
  for (const auto& member : members_) member->pool.OnOptionsChanged();
}

void Cluster::ReviewTrust() {
  for (const auto& member : members_) member->pool.ReviewTrust();
}

// Balancing.

Cluster::Member* Cluster::Pick(std::span<const FailedTry> tried) {
  if (changes_seen_ != Origin::changes()) Refresh();
  if (size_ == 1 && tried.empty()) return members_[0].get();
  const auto untried = [tried](const Member& member) {
    return std::ranges::find(tried, member.endpoint.name, &FailedTry::endpoint) == tried.end();
  };
  const auto usable = [&](const Member& m) { return m.endpoint.usable(now()) && untried(m); };
  if (Member* found = Choose([&](const Member& m) { return usable(m) && !IsFull(m); }))
    return found;
  if (Member* found = Choose(usable)) return found;
  // One that was ejected, or awaits its first check, is better than none. So is one that fails its
  // checks, when none passes.
  const bool any_passing =
      std::ranges::any_of(current(), [](const auto& member) { return member->endpoint.passing(); });
  const auto possible = [&](const Member& m) {
    return untried(m) && (m.endpoint.check != Endpoint::Check::kFailing || !any_passing);
  };
  if (Member* found = Choose([&](const Member& m) { return possible(m) && !m.endpoint.silent(); }))
    return found;
  return Choose(possible);
}

// The next in turn, unless another, taken at random, is less loaded. So equals take turns.
Cluster::Member* Cluster::Choose(absl::FunctionRef<bool(const Member&)> eligible) {
  Member* first = nullptr;
  for (size_t i = 0; i < size_ && first == nullptr; ++i) {
    Member* member = members_[turn_++ % size_].get();
    if (eligible(*member)) first = member;
  }
  if (first == nullptr || policy_.round_robin || size_ == 1) return first;
  const size_t others = size_ - 1;
  const size_t start = Random() % others;
  for (size_t i = 0; i < others; ++i) {
    Member* second = members_[(turn_ + (start + i) % others) % size_].get();
    if (eligible(*second)) return LessLoaded(first, second);
  }
  return first;
}

Cluster::Member* Cluster::LessLoaded(Member* first, Member* second) {
  if (second->pace.ErrsMoreThan(first->pace)) return first;
  const auto cost = [](const Member* member, const Member* rival) {
    return (member->load.active.value() + 1) * (member->pace.Lags(rival->pace) ? kLagWeight : 1);
  };
  if (cost(second, first) < cost(first, second)) std::swap(first, second);
  const bool idle_laggard = second->load.active.value() == 0 && second->pace.Lags(first->pace);
  return idle_laggard && second->pace.IsDueATrial(now()) ? second : first;
}

bool Cluster::IsFull(const Member& member) const {
  return policy_.max_connections &&
         static_cast<size_t>(member.load.active.value()) >=
             member.pool.max_streams() + ShareOf(policy_.max_pending_requests);
}

size_t Cluster::ShareOf(size_t total) const {
  return total / workers_ + (worker_ < total % workers_ ? 1 : 0);
}

// Knuth's MMIX generator, without its weak low bits.
uint64_t Cluster::Random() {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;
  return random_ >> 32;
}

// Retries.

bool Cluster::SpendRetry() {
  if (budget_.Spend(policy_.retry_budget, workers_, now())) return true;
  stats_->retries_over_budget.Add();
  return false;
}

Duration Cluster::WithJitter(Duration wait) {
  return wait + wait / 1024 * static_cast<int64_t>(Random() % 1024);
}

// Passive health.

void Cluster::OnSuccess(Member& member) {
  Endpoint& endpoint = member.endpoint;
  // Writing only a change leaves the cache line shared.
  if (endpoint.failures_in_a_row != 0) endpoint.failures_in_a_row = 0;
  if (endpoint.ejections_in_a_row != 0 && !endpoint.ejected(now())) endpoint.ejections_in_a_row = 0;
}

void Cluster::OnFailure(Member& member, std::string_view error, bool reachable) {
  Endpoint& endpoint = member.endpoint;
  member.load.failures.Add();
  member.pace.OnFailure();
  if (endpoint.ejected(now())) return;
  const uint32_t failures = ++endpoint.failures_in_a_row;
  if (failures == 1) endpoint.SetLastError(error);
  const uint32_t limit = policy_.ejection.consecutive_failures;
  // One that is just back gets no second chance.
  if (limit > 0 && (failures >= limit || endpoint.ejections_in_a_row > 0)) {
    Eject(endpoint, error, reachable);
  }
}

void Cluster::Eject(Endpoint& endpoint, std::string_view error, bool reachable) {
  endpoint.failures_in_a_row = 0;
  // Or two workers could each eject one of the last two.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  size_t ejected = 1;
  size_t left = 0;
  for (const auto& member : current()) {
    ejected += member->endpoint.ejected(now()) ? 1 : 0;
    left += &member->endpoint != &endpoint && member->endpoint.usable(now()) ? 1 : 0;
  }
  if (left == 0 || endpoint.ejected(now())) return;
  if (reachable && ejected * 100 > size_ * policy_.ejection.max_percent) return;
  const uint32_t multiple = std::min(++endpoint.ejections_in_a_row, kMaxEjectionMultiple);
  endpoint.ejected_until = now() + policy_.ejection.duration * multiple;
  NoteEjection(endpoint, error);
}

void Cluster::NoteEjection(Endpoint& endpoint, std::string_view error) {
  endpoint.SetLastError(error);
  stats_->ejections.Add();
  LogThrottled(Severity::kWarning, "endpoint ejected",
               {{"upstream", name_}, {"endpoint", endpoint.name}, {"error", error}});
}

}  // namespace outrider::upstream
