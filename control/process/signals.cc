#include "control/process/signals.h"

#include <signal.h>

#include <initializer_list>

#include "absl/time/time.h"
#include "proxy/log/log.h"

namespace outrider::process {
namespace {

constexpr std::chrono::milliseconds kLogPatience{500};

sigset_t SetOf(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

sigset_t ServeSignals() { return SetOf({SIGTERM, SIGINT, SIGHUP, SIGUSR1}); }

}  // namespace

void BlockServeSignals() {
  const sigset_t signals = ServeSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A write then fails with EPIPE or EFBIG, as it might with ENOSPC.
  for (const int ignored : {SIGPIPE, SIGXFSZ, SIGUSR2}) signal(ignored, SIG_IGN);
}

int WaitForSignal(std::optional<std::chrono::milliseconds> limit) {
  const sigset_t signals = ServeSignals();
  if (!limit) return sigwaitinfo(&signals, nullptr);
  const timespec timeout = absl::ToTimespec(absl::FromChrono(*limit));
  return sigtimedwait(&signals, nullptr, &timeout);
}

bool IsStop(int signal) { return signal == SIGTERM || signal == SIGINT; }

absl::Status RunAsServer(absl::FunctionRef<absl::Status()> serve) {
  BlockServeSignals();
  absl::Status status = serve();
  FlushLog(kLogPatience);
  if (!status.ok()) {
    // Printing the error may wait for a reader, and a signal must be able to end that.
    const sigset_t stops = SetOf({SIGTERM, SIGINT});
    pthread_sigmask(SIG_UNBLOCK, &stops, nullptr);
  }
  return status;
}

}  // namespace outrider::process
