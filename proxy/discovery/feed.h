#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proxy/discovery/endpoint_set.h"
#include "proxy/discovery/source.h"

namespace outrider::discovery {

// Holds the newest EndpointSet of one upstream. Two threads change it: the control plane's, which
// pushes lists of URLs, and the one that makes DNS look-ups. Whichever makes a new set posts it to
// the workers as an `Update`, so requests never come here. Every method is thread-safe.
class Feed {
 public:
  Feed(std::string upstream, std::vector<Resolution> resolutions);

  const std::string& upstream() const { return upstream_; }
  std::shared_ptr<const EndpointSet> current() const;

  // Replaces the list of URLs, and returns the new set. A source that stays keeps the endpoints
  // that it has now, since a look-up may have ended after `resolutions` was made.
  std::shared_ptr<const EndpointSet> Push(std::vector<Resolution> resolutions);

  // Takes in the result of a look-up, and returns the new set. Returns null if the result is known
  // already, or if its source has been removed.
  std::shared_ptr<const EndpointSet> Resolve(const Resolution& resolution);

 private:
  std::shared_ptr<const EndpointSet> Advance(std::vector<Resolution> resolutions);

  const std::string upstream_;
  mutable std::mutex mutex_;
  std::shared_ptr<const EndpointSet> current_;
};

// The message that gives a worker new endpoints. Two may arrive out of order, so a worker keeps the
// set with the higher version. Only the versions of one feed can be compared.
struct Update {
  std::shared_ptr<const Feed> feed;
  std::shared_ptr<const EndpointSet> endpoints;
};

}  // namespace outrider::discovery
