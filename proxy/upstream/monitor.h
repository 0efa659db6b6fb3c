#pragma once

#include <map>
#include <memory>
#include <optional>

#include "proxy/config/upstream_settings.h"
#include "proxy/discovery/name_lookup.h"
#include "proxy/discovery/name_record.h"
#include "proxy/discovery/source.h"
#include "proxy/upstream/health_checker.h"

namespace outrider::upstream {

// Keeps one origin up to date for all workers: follows its name, and checks its endpoints.
class Monitor {
 public:
  Monitor(IoContext& io, std::shared_ptr<Origin> origin);
  ~Monitor() { origin_->WatchAsks(nullptr); }

  void SetHealthCheck(const std::optional<HealthCheck>& check);

 private:
  void OnAsked();
  void LookUp();
  void OnAnswer();
  void MatchCheckersToEndpoints();

  IoContext& io_;
  const std::shared_ptr<Origin> origin_;
  std::optional<HealthCheck> check_;
  std::map<const Endpoint*, std::unique_ptr<HealthChecker>> checkers_;
  std::unique_ptr<NameLookup> lookup_;
  NameRecord record_;
  Timer timer_;
  MonotonicTime lookup_began_;
  Duration follow_up_ = Duration::max();  // The longest wait for the next look-up, after an ask.
  bool asked_ = false;                    // Since the last look-up began.
  // Lets a posted ask find out whether this still exists.
  const std::shared_ptr<Monitor*> self_ = std::make_shared<Monitor*>(this);
};

}  // namespace outrider::upstream
