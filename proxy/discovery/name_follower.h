#pragma once

#include <functional>
#include <memory>

#include "proxy/discovery/endpoint.h"
#include "proxy/discovery/name_lookup.h"
#include "proxy/discovery/name_record.h"
#include "proxy/discovery/source.h"
#include "proxy/event/loop.h"
#include "proxy/event/time.h"
#include "proxy/event/timer.h"

namespace outrider::discovery {

// Looks up one source's DNS name again and again: at once, whenever its TTL ends, and soon after
// `Source::RequestLookUp`. It lives on `loop`'s thread.
class NameFollower {
 public:
  // Called when the endpoints or the error have changed, and after each look-up that was requested,
  // since a request may be waiting for that one. It must not destroy the follower.
  using Report = std::function<void(const Resolution&)>;

  NameFollower(Loop& loop, Resolution start, Report report);
  NameFollower(const NameFollower&) = delete;
  NameFollower& operator=(const NameFollower&) = delete;
  ~NameFollower() { resolution_.source->WatchRequests(loop_, nullptr); }

  const Resolution& resolution() const { return resolution_; }

  // The state in which the endpoints of new addresses begin.
  void set_first_check(Endpoint::Check check) { first_check_ = check; }

 private:
  void OnRequest();
  void LookUp();
  void OnAnswer();

  Loop& loop_;
  Resolution resolution_;
  const Report report_;
  std::unique_ptr<NameLookup> lookup_;
  NameRecord record_;
  Timer timer_;
  MonotonicTime lookup_began_;
  Duration follow_up_ = Duration::max();  // The longest wait for the next look-up, after a request.
  Endpoint::Check first_check_ = Endpoint::Check::kPassing;
  bool lookup_was_requested_ = false;  // The one in progress.
  bool next_is_requested_ = false;
};

}  // namespace outrider::discovery
