#include "proxy/discovery/feed.h"

#include <algorithm>
#include <map>
#include <utility>

namespace outrider::discovery {

Feed::Feed(std::string upstream, std::vector<Resolution> resolutions)
    : upstream_(std::move(upstream)),
      current_(std::make_shared<const EndpointSet>(EndpointSet{1, std::move(resolutions)})) {}

std::shared_ptr<const EndpointSet> Feed::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

std::shared_ptr<const EndpointSet> Feed::Push(std::vector<Resolution> resolutions) {
  const std::lock_guard lock(mutex_);
  std::map<const Source*, const Resolution*> known;
  for (const Resolution& each : current_->resolutions) known[each.source.get()] = &each;
  for (Resolution& each : resolutions) {
    if (const Resolution* newest = known[each.source.get()]) each = *newest;
  }
  return Advance(std::move(resolutions));
}

std::shared_ptr<const EndpointSet> Feed::Resolve(const Resolution& resolution) {
  const std::lock_guard lock(mutex_);
  const std::vector<Resolution>& known = current_->resolutions;
  const auto old = std::ranges::find(known, resolution.source, &Resolution::source);
  if (old == known.end() || *old == resolution) return nullptr;
  std::vector<Resolution> resolutions = known;
  resolutions[old - known.begin()] = resolution;
  return Advance(std::move(resolutions));
}

std::shared_ptr<const EndpointSet> Feed::Advance(std::vector<Resolution> resolutions) {
  current_ = std::make_shared<const EndpointSet>(
      EndpointSet{current_->version + 1, std::move(resolutions)});
  return current_;
}

}  // namespace outrider::discovery
