#include "proxy/server/drains.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "proxy/log/log.h"

namespace outrider::server {
namespace {

// Where no option says otherwise, requests have this long from the start of a drain: Kubernetes
// kills a pod after 30 s. However late `closing` begins, they have that long beyond the second
// GOAWAY.
constexpr Duration kDefaultDeadline = std::chrono::seconds(25);
constexpr Duration kLeastClosingTime = std::chrono::seconds(4);

// Bytes may still lie in their sender's socket when all that have come are delivered. TCP sends
// them once it learns that the window has opened, which may take a probe (RFC 9293 §3.8.6.1).
constexpr Duration kSendersPause = std::chrono::milliseconds(500);

std::string ScopeOf(const listener::Drain& drain) {
  if (drain.listener) return "listener " + drain.listener->name;
  return drain.connection != 0 ? "connection " + std::to_string(drain.connection) : "process";
}

}  // namespace

std::shared_ptr<const listener::Drain> Drains::Start(
    std::shared_ptr<const listener::Identity> listener, uint64_t connection,
    std::optional<Duration> deadline, const Snapshot& snapshot, bool exits) {
  const MonotonicTime now = MonotonicClock::now();
  const auto same = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.drain->listener == listener && entry.drain->connection == connection;
  });
  bool closes_at_once = connection != 0;
  if (same != entries_.end()) {
    same->exits = same->exits || exits;
    // The application may have sent more since a drain ended, and that takes another.
    closes_at_once = exits && same->drain->whole_process() &&
                     same->drain->phase == listener::DrainPhase::kDrained &&
                     IsDelivering(/*with_outbound=*/true);
    if (!closes_at_once) {
      if (deadline && now + *deadline < same->deadline.value_or(kNever)) {
        same->deadline = now + *deadline;
        Order(*same);
      }
      return same->drain;
    }
    entries_.erase(same);
  }
  if (!deadline) deadline = snapshot.options.drain.deadline;
  const std::shared_ptr<listener::Drain> drain(
      new listener::Drain{std::move(listener), connection});
  Entry& entry = entries_.emplace_back(Entry{.drain = drain, .began = now, .exits = exits});
  if (deadline) entry.deadline = now + *deadline;
  if (closes_at_once) entry.last_delivering = now;
  closes_at_once ? BeginClosing(entry, snapshot.options)
                 : Enter(entry, listener::DrainPhase::kLameDuck);
  return drain;
}

void Drains::BeginClosing(Entry& entry, const Options& options) {
  entry.closing_since = MonotonicClock::now();
  entry.default_deadline =
      std::max(entry.began + kDefaultDeadline,
               entry.closing_since + options.http2.goaway_initial_timeout + kLeastClosingTime);
  Enter(entry, listener::DrainPhase::kClosing);
}

bool Drains::Advance(const Snapshot& snapshot) {
  bool under_way = false;
  for (Entry& entry : entries_) {
    const listener::Drain& drain = *entry.drain;
    if (drain.phase == listener::DrainPhase::kLameDuck &&
        MonotonicClock::now() >= LameDuckEnd(entry, snapshot)) {
      BeginClosing(entry, snapshot.options);
    }
    if (drain.phase == listener::DrainPhase::kClosing && drain.open_connections == 0 &&
        !AwaitsDelivery(entry, snapshot.options)) {
      Enter(entry, listener::DrainPhase::kDrained);
    }
    under_way = under_way || drain.phase != listener::DrainPhase::kDrained;
  }
  std::erase_if(entries_, [&](const Entry& entry) {
    const listener::Drain& drain = *entry.drain;
    const auto same = [&](const auto& listener) { return listener.identity == drain.listener; };
    return drain.phase == listener::DrainPhase::kDrained && !drain.whole_process() &&
           std::ranges::none_of(snapshot.listeners, same);
  });
  return under_way;
}

void Drains::Cancel() {
  std::erase_if(entries_, [this](const Entry& entry) {
    if (entry.drain->connection != 0) return false;
    Enter(entry, listener::DrainPhase::kServing);
    return true;
  });
}

listener::DrainPhase Drains::PhaseOf(const listener::Identity& listener) const {
  listener::DrainPhase phase = listener::DrainPhase::kServing;
  for (const Entry& entry : entries_) {
    if (entry.drain->Covers(listener, /*id=*/0)) phase = std::max(phase, entry.drain->phase.load());
  }
  return phase;
}

bool Drains::IsOpen(const listener::Identity& listener) const {
  return std::ranges::none_of(entries_, [&](const Entry& entry) {
    return entry.drain->phase >= listener::DrainPhase::kClosing && entry.drain->Closes(listener);
  });
}

MonotonicTime Drains::LameDuckEnd(const Entry& entry, const Snapshot& snapshot) {
  MonotonicTime last_arrival = entry.began;
  for (const Snapshot::Listener& listener : snapshot.listeners) {
    if (!entry.drain->Covers(*listener.identity, /*id=*/0)) continue;
    last_arrival = std::max(last_arrival, listener.identity->last_accepted.load());
  }
  const Options::Drain& options = snapshot.options.drain;
  const MonotonicTime earliest = entry.began + options.min_period;
  const MonotonicTime quiet =
      options.quiet_period > Duration::zero() ? last_arrival + options.quiet_period : earliest;
  return std::min(std::clamp(quiet, earliest, earliest + options.accept_timeout),
                  entry.deadline.value_or(kNever));
}

bool Drains::IsDelivering(bool with_outbound) {
  std::atomic<bool> any = false;
  workers_.OnEach([&](Worker& worker) {
    if (worker.IsDelivering(with_outbound)) any = true;
  });
  return any;
}

// The process may exit once it is drained. A body may still be on its way to an application that
// answered early, and the application's own last bytes to what it called.
bool Drains::AwaitsDelivery(Entry& entry, const Options& options) {
  if (!entry.drain->whole_process()) return false;
  if (!IsDelivering(/*with_outbound=*/entry.exits)) {
    return entry.exits && MonotonicClock::now() < entry.last_delivering + kSendersPause;
  }
  entry.last_delivering = MonotonicClock::now();
  const std::optional<Duration>& timeout = options.http1.shutdown_timeout;
  const MonotonicTime limit =
      entry.deadline.value_or(timeout ? entry.closing_since + *timeout : entry.default_deadline);
  if (MonotonicClock::now() < limit) return true;
  ++entry.drain->cut_requests;  // At least one.
  Log(Severity::kWarning,
      "the drain's time is up, and a peer has not read all that was sent to it");
  return false;
}

void Drains::Enter(const Entry& entry, listener::DrainPhase phase) {
  listener::Drain& drain = *entry.drain;
  if (drain.whole_process()) process_phase_ = phase;
  // Those who saw it through are still to be told that it ended well.
  if (drain.phase != listener::DrainPhase::kDrained) drain.phase = phase;
  if (phase == listener::DrainPhase::kClosing) {
    ports_.CloseUnless([this](const listener::Identity& l) { return IsOpen(l); }, workers_);
  }
  Order(entry);
  const listener::DrainProgress progress = drain.progress();
  Log(Severity::kInfo, "drain",
      {{"scope", ScopeOf(drain)},
       {"phase", Name(phase)},
       {"connections", std::to_string(progress.open_connections)},
       {"finished", std::to_string(progress.finished_requests)},
       {"cut", std::to_string(progress.cut_requests)}});
}

void Drains::Order(const Entry& entry) {
  listener::DrainOrder order = {
      .drain = entry.drain, .deadline = entry.deadline, .default_deadline = entry.default_deadline};
  if (entry.drain->phase == listener::DrainPhase::kLameDuck) order.stage = DrainStage::kLameDuck;
  if (entry.drain->phase == listener::DrainPhase::kClosing) order.stage = DrainStage::kClosing;
  workers_.OnEach([&](Worker& worker) { worker.Obey(order); });
}

}  // namespace outrider::server
