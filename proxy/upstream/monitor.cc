#include "proxy/upstream/monitor.h"

#include <utility>

namespace outrider::upstream {

void Monitor::Watch(const std::shared_ptr<discovery::Feed>& feed,
                    const std::optional<HealthCheck>& check) {
  if (check != check_) {
    checkers_.clear();
    check_ = check;
  }
  MatchFollowers(/*feed_is_new=*/std::exchange(feed_, feed) != feed);
  MatchCheckers();
}

void Monitor::MatchFollowers(bool feed_is_new) {
  using Check = discovery::Endpoint::Check;
  auto old = std::exchange(followers_, {});
  const std::shared_ptr<const discovery::EndpointSet> set = feed_->current();
  for (const discovery::Resolution& resolution : set->resolutions) {
    const discovery::Source* source = resolution.source.get();
    if (!source->follows_dns()) continue;
    if (!followers_.insert(old.extract(source)).inserted) {
      followers_[source] = std::make_unique<discovery::NameFollower>(
          io_.loop, resolution, [this](const discovery::Resolution& found) { Report(found); });
    } else if (feed_is_new) {
      // A look-up may have ended since the new feed was copied from the old.
      Report(followers_[source]->resolution());
    }
    followers_[source]->set_first_check(check_ ? Check::kAwaited : Check::kPassing);
  }
}

void Monitor::MatchCheckers() {
  auto old = std::exchange(checkers_, {});
  const std::shared_ptr<const discovery::EndpointSet> set = feed_->current();
  for (const discovery::Resolution& resolution : set->resolutions) {
    for (const std::shared_ptr<discovery::Endpoint>& endpoint : resolution.endpoints) {
      if (!check_) {
        endpoint->check = discovery::Endpoint::Check::kPassing;
      } else if (!checkers_.insert(old.extract(endpoint.get())).inserted) {
        checkers_[endpoint.get()] =
            std::make_unique<HealthChecker>(io_, resolution.source, endpoint, *check_);
      }
    }
  }
}

void Monitor::Report(const discovery::Resolution& resolution) {
  if (auto set = feed_->Resolve(resolution)) publish_({feed_, std::move(set)});
}

}  // namespace outrider::upstream
