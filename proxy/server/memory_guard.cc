#include "proxy/server/memory_guard.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>
#include <vector>

namespace outrider::server {
namespace {

// Of the limit: what transfers may borrow, where memory becomes tight, and what shedding brings it
// back to.
constexpr int64_t kLendablePercent = 40;
constexpr int64_t kTightPercent = 90;
constexpr int64_t kRelievedPercent = 70;

// Streams that hold this much go before any connection does. Below the second, nothing is gained.
constexpr size_t kLargeHolding = size_t{16} << 10;
constexpr size_t kLeastHolding = size_t{2} << 10;

// Rounds of shedding are this far apart, for what was shed to be freed. Each measures every busy
// socket, or it would shed for bytes that have gone, and visits every connection. So a long round
// is followed by a longer pause, and shedding takes at most a fifth of the worker's time.
constexpr Duration kShedInterval = std::chrono::milliseconds(5);
constexpr int kPausePerRound = 4;

struct Holding {
  auto rank() const { return std::tuple(stream != 0 && bytes >= kLargeHolding, bytes); }

  ServerConnection* connection;
  uint32_t stream;
  size_t bytes;
};

}  // namespace

MemoryGuard::MemoryGuard(IoContext& io, ProcessMemory& process,
                         ForEachConnection for_each_connection)
    : io_(io),
      process_(process),
      for_each_connection_(std::move(for_each_connection)),
      shed_timer_(io.loop.timers(), Callback::To<&MemoryGuard::RunRound>(this)) {
  io_.memory.Watch(Callback::To<&MemoryGuard::Review>(this));
}

int64_t MemoryGuard::limit() const {
  return static_cast<int64_t>(io_.options.buffer.memory_limit.value_or(process_.default_limit));
}

void MemoryGuard::Tick() {
  BufferLender& lender = io_.memory.lender();
  lender.SetCapacity(limit() / 100 * kLendablePercent / process_.workers);
  lender.Tick();
  Measure();
}

void MemoryGuard::Measure() {
  io_.memory.MeasureSockets();
  Review();
}

void MemoryGuard::Review() {
  const int64_t change = io_.memory.TakeChange();
  const int64_t held = process_.held.fetch_add(change, std::memory_order_relaxed) + change;
  io_.memory.lender().NoteHeld(io_.memory.reported());
  const bool tight = held >= limit() / 100 * kTightPercent;
  io_.memory.set_tight(tight);
  tight_since_ = tight ? std::min(tight_since_, io_.loop.now()) : kNever;
  if (Excess() > 0) shed_timer_.Set(std::max(next_shed_, io_.loop.now()));
}

// What this worker is to free. One that holds less than the average leaves that to the others.
int64_t MemoryGuard::Excess() const {
  if (!io_.memory.tight()) return 0;
  const int64_t held = process_.held.load(std::memory_order_relaxed);
  // Streams whose peers keep their windows closed would otherwise have new work refused for ever.
  const bool stuck = io_.loop.now() - tight_since_ >= io_.options.http.stall_timeout;
  const int64_t own = io_.memory.reported();
  if ((held <= limit() && !stuck) || own * process_.workers < held) return 0;
  const int64_t relieved = limit() / 100 * kRelievedPercent;
  return std::min(held - relieved, own - relieved / process_.workers);
}

void MemoryGuard::RunRound() {
  Measure();
  shed_timer_.Cancel();
  if (const int64_t excess = Excess(); excess > 0) Shed(excess);
  const MonotonicTime end = MonotonicClock::now();
  next_shed_ = end + std::max(kShedInterval, (end - io_.loop.now()) * kPausePerRound);
}

void MemoryGuard::Shed(int64_t excess) {
  std::vector<Holding> holdings;
  for_each_connection_([&](ServerConnection& connection) {
    connection.VisitHoldings([&](uint32_t stream, size_t bytes) {
      if (bytes >= kLeastHolding) holdings.push_back({&connection, stream, bytes});
    });
  });
  std::ranges::sort(holdings, std::greater(), &Holding::rank);
  for (auto next = holdings.begin(); next != holdings.end() && excess > 0; ++next) {
    excess -= static_cast<int64_t>(next->bytes);
    next->connection->Shed(next->stream);
  }
}

}  // namespace outrider::server
