#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "proxy/config/upstream_settings.h"
#include "proxy/discovery/feed.h"
#include "proxy/discovery/name_follower.h"
#include "proxy/net/io_context.h"
#include "proxy/upstream/health_checker.h"

namespace outrider::upstream {

// Does one upstream's background work, on one worker for all: it follows the DNS names, and runs
// the health checks. That goes on whether or not the upstream is called.
class Monitor {
 public:
  // Posts an update to every worker.
  using Publish = std::function<void(const discovery::Update&)>;

  // `publish` outlives it.
  Monitor(IoContext& io, const Publish& publish) : io_(io), publish_(publish) {}

  // Starts and stops look-ups and checks to match what `feed` holds now. Call it again whenever the
  // feed has a new set. Work on the sources and endpoints that stay is not disturbed.
  void Watch(const std::shared_ptr<discovery::Feed>& feed, const std::optional<HealthCheck>& check);

  // Whether there is neither a name to follow nor a health check.
  bool idle() const { return followers_.empty() && !check_; }

 private:
  void MatchFollowers(bool feed_is_new);
  void MatchCheckers();
  void Report(const discovery::Resolution& resolution);

  IoContext& io_;
  const Publish& publish_;
  std::shared_ptr<discovery::Feed> feed_;
  std::optional<HealthCheck> check_;
  std::map<const discovery::Source*, std::unique_ptr<discovery::NameFollower>> followers_;
  std::map<const discovery::Endpoint*, std::unique_ptr<HealthChecker>> checkers_;
};

}  // namespace outrider::upstream
