#include "control/inject/drain_timeouts.h"

#include <algorithm>

#include "control/config/quantity.h"
#include "control/config/wording.h"

namespace outrider::inject {
namespace {

using std::chrono::seconds;

constexpr seconds kMostForExit(5);
constexpr seconds kMostForQuiet(15);

// Gives the option this value unless the user has given it one, and returns what it has.
Duration Propose(const char* name, Duration value, Assignments& options) {
  return config::ParseDuration(options.emplace(name, config::FormatDuration(value)).first->second)
      .value_or(Duration::max());
}

}  // namespace

absl::Status FitTimeouts(seconds grace, seconds lag, seconds sleep, Assignments& options) {
  const Duration min_period = Propose("drain.min_period", std::max(lag, sleep), options);
  Propose("drain.quiet_period", kRoutingLag, options);
  if (min_period < sleep) {
    return config::Invalid("drain.min_period must be at least the ", sleep.count(),
                           " s that its preStop hook sleeps; raise it, or shorten the sleep");
  }
  const seconds room = grace - std::chrono::ceil<seconds>(min_period);
  if (room < kLeastAfterLag) {
    return config::Invalid(kGrace, " leaves no time for a drain, which accepts connections for ",
                           config::FormatDuration(min_period), "; raise it by at least ",
                           (kLeastAfterLag - room).count());
  }
  const seconds for_exit = std::clamp(room / 5, seconds(1), kMostForExit);
  const Duration deadline = Propose("drain.deadline", grace - for_exit, options);
  if (deadline <= min_period || deadline > grace - seconds(1)) {
    return config::Invalid("drain.deadline must be above drain.min_period (",
                           config::FormatDuration(min_period), ") and at least 1s below ", kGrace,
                           " (", grace.count(), ")");
  }
  const Duration half = std::chrono::floor<seconds>((deadline - min_period) / 2);
  Propose("drain.accept_timeout", std::min<Duration>(half, kMostForQuiet), options);
  return absl::OkStatus();
}

}  // namespace outrider::inject
