#include "proxy/server/drains.h"

#include <algorithm>
#include <string>
#include <utility>

#include "proxy/log/log.h"

namespace outrider {
namespace {

std::string ScopeOf(const Drain& drain) {
  if (drain.listener) return "listener " + drain.listener->name;
  return drain.connection != 0 ? "connection " + std::to_string(drain.connection) : "process";
}

}  // namespace

bool Drain::Covers(const ListenerIdentity& of, uint64_t id) const {
  if (connection != 0) return connection == id;
  return listener != nullptr ? listener.get() == &of : !of.outbound();
}

std::shared_ptr<const Drain> Drains::Start(std::shared_ptr<const ListenerIdentity> listener,
                                           uint64_t connection, std::optional<Duration> deadline,
                                           const Snapshot& snapshot) {
  const MonotonicTime now = MonotonicClock::now();
  for (Entry& entry : entries_) {
    if (entry.drain->listener != listener || entry.drain->connection != connection) continue;
    if (deadline && now + *deadline < entry.deadline.value_or(kNever)) {
      entry.deadline = now + *deadline;
      Order(entry);
    }
    return entry.drain;
  }
  if (!deadline) deadline = snapshot.options.drain.deadline;
  const std::shared_ptr<Drain> drain(new Drain{std::move(listener), connection});
  entries_.push_back({drain, now, deadline ? std::optional(now + *deadline) : std::nullopt});
  Enter(entries_.back(), connection != 0 ? DrainPhase::kClosing : DrainPhase::kLameDuck);
  return drain;
}

bool Drains::Advance(const Snapshot& snapshot) {
  bool under_way = false;
  for (Entry& entry : entries_) {
    const Drain& drain = *entry.drain;
    if (drain.phase == DrainPhase::kLameDuck &&
        MonotonicClock::now() >= LameDuckEnd(entry, snapshot)) {
      entry.closing_since = MonotonicClock::now();
      Enter(entry, DrainPhase::kClosing);
    }
    if (drain.phase == DrainPhase::kClosing && drain.open_connections == 0 &&
        !AwaitsUploads(entry, snapshot.options)) {
      Enter(entry, DrainPhase::kDrained);
    }
    under_way = under_way || drain.phase != DrainPhase::kDrained;
  }
  std::erase_if(entries_, [&](const Entry& entry) {
    const Drain& drain = *entry.drain;
    const auto same = [&](const auto& listener) { return listener.identity == drain.listener; };
    return drain.phase == DrainPhase::kDrained && !drain.whole_process() &&
           std::ranges::none_of(snapshot.listeners, same);
  });
  return under_way;
}

void Drains::Cancel() {
  std::erase_if(entries_, [this](const Entry& entry) {
    if (entry.drain->connection != 0) return false;
    Enter(entry, DrainPhase::kServing);
    return true;
  });
}

DrainPhase Drains::PhaseOf(const ListenerIdentity& listener) const {
  DrainPhase phase = DrainPhase::kServing;
  for (const Entry& entry : entries_) {
    if (entry.drain->Covers(listener, /*id=*/0)) phase = std::max(phase, entry.drain->phase.load());
  }
  return phase;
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

// The process may exit once it is drained, and a body may still be on its way to an application
// that answered early.
bool Drains::AwaitsUploads(const Entry& entry, const Options& options) {
  if (!entry.drain->whole_process()) return false;
  std::atomic<int64_t> sending = 0;
  workers_.OnEach([&](const Worker& worker) { sending += worker.SendingUpstream() ? 1 : 0; });
  if (sending == 0) return false;
  const MonotonicTime limit =
      entry.deadline.value_or(entry.closing_since + options.http1.shutdown_timeout);
  if (MonotonicClock::now() < limit) return true;
  Log(Severity::kWarning, "the application has not read all that was sent to it");
  return false;
}

void Drains::Enter(const Entry& entry, DrainPhase phase) {
  Drain& drain = *entry.drain;
  if (drain.whole_process()) process_phase_ = phase;
  // Those who saw it through are still to be told that it ended well.
  if (drain.phase != DrainPhase::kDrained) drain.phase = phase;
  if (phase == DrainPhase::kClosing) {
    ports_.CloseUnless([this](const ListenerIdentity& l) { return IsOpen(l); }, workers_);
  }
  Order(entry);
  const DrainProgress progress = drain.progress();
  Log(Severity::kInfo, "drain",
      {{"scope", ScopeOf(drain)},
       {"phase", Name(phase)},
       {"connections", std::to_string(progress.open_connections)},
       {"finished", std::to_string(progress.finished_requests)},
       {"cut", std::to_string(progress.cut_requests)}});
}

void Drains::Order(const Entry& entry) {
  DrainOrder order = {.drain = entry.drain, .deadline = entry.deadline};
  if (entry.drain->phase == DrainPhase::kLameDuck) order.stage = DrainStage::kLameDuck;
  if (entry.drain->phase == DrainPhase::kClosing) order.stage = DrainStage::kClosing;
  workers_.OnEach([&](Worker& worker) { worker.Obey(order); });
}

}  // namespace outrider
