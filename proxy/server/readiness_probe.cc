#include "proxy/server/readiness_probe.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

#include "proxy/net/socket.h"
#include "proxy/net/transport.h"

namespace outrider::server {
namespace {

// Under the kubelet's default of one second for a probe.
constexpr Duration kPatience = std::chrono::milliseconds(500);

}  // namespace

class ReadinessProbe::Attempt final : private Transport::Handler {
 public:
  Attempt(ReadinessProbe& probe, size_t upstream, Fd fd)
      : probe_(probe),
        upstream_(upstream),
        transport_(probe.io_, std::move(fd), Side::kUpstream, *this) {}

 private:
  void OnOpen() override {
    probe_.reached_[upstream_] = true;
    transport_.Close();
  }

  void OnClosed() override {
    if (--probe_.pending_ == 0 || std::ranges::count(probe_.reached_, false) == 0) {
      probe_.timer_.Set(probe_.io_.loop.now());
    }
  }

  size_t InputWanted() override { return 0; }
  void OnInput() override {}

  ReadinessProbe& probe_;
  size_t upstream_;
  Transport transport_;
};

ReadinessProbe::ReadinessProbe(IoContext& io, const Snapshot& snapshot, Done done)
    : io_(io),
      done_(std::move(done)),
      reached_(snapshot.upstreams.size()),
      timer_(io.loop.timers(), Callback::To<&ReadinessProbe::Conclude>(this)) {
  for (size_t upstream = 0; upstream < reached_.size(); ++upstream) {
    reached_[upstream] = snapshot.upstreams[upstream].spec->outbound;
    if (reached_[upstream]) continue;
    for (const auto& endpoint : snapshot.upstreams[upstream].feed->current()->Endpoints()) {
      for (const Address& address : endpoint->addresses) Try(upstream, address);
    }
  }
  pending_ = attempts_.size();
  timer_.Set(io.loop.now() + (pending_ > 0 ? kPatience : Duration()));
}

ReadinessProbe::~ReadinessProbe() = default;

void ReadinessProbe::Try(size_t upstream, const Address& address) {
  if (Fd fd = Connect(address); fd.valid()) {
    attempts_.emplace_back(*this, upstream, std::move(fd));
  } else if (errno == EAGAIN) {
    reached_[upstream] = true;  // A Unix socket with a full queue.
  } else if (errno == EMFILE || errno == ENFILE) {
    obstacle_ = "the proxy has run out of file descriptors";
  }
}

void ReadinessProbe::Conclude() {
  attempts_.clear();
  std::exchange(done_, nullptr)(std::ranges::count(reached_, false) == 0 ? "" : obstacle_);
}

}  // namespace outrider::server
