#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/config/confinement.h"
#include "proxy/discovery/endpoint.h"
#include "proxy/discovery/source.h"
#include "proxy/event/time.h"
#include "proxy/tls/credentials.h"

namespace outrider::discovery {

// One upstream's endpoints at one moment. A set never changes once it is shared, so any thread may
// read it without a lock. A change makes a new set, with a higher version.
struct EndpointSet {
  // Whether any of its URLs has a DNS name.
  bool follows_dns() const;
  // Whether a name has yet to get its first answer.
  bool awaits_lookup() const;
  // Whether every name's addresses are from a look-up that began no earlier than `time`.
  bool IsFreshAsOf(MonotonicTime time) const;

  // Those of all its URLs.
  std::vector<std::shared_ptr<Endpoint>> Endpoints() const;

  uint64_t version = 0;
  std::vector<Resolution> resolutions;  // One for each of the upstream's URLs, in their order.
};

// What `ResolveUrls` must know about the upstream.
struct UrlTerms {
  std::shared_ptr<tls::ClientCredentials> tls;  // For https URLs. Null if the upstream has none.
  std::string server_name;                      // Empty stands for each URL's host.
  size_t workers = 0;
  Endpoint::Check first_check = Endpoint::Check::kPassing;
  // Whether DNS names may resolve later, in the background. If not, one that fails is an error.
  bool names_may_wait = false;
};

// Makes a resolution for each of `urls`. A URL that `previous` has on the same terms keeps its
// endpoints, but with `recheck` it must resolve like a new one. May block on DNS.
absl::StatusOr<std::vector<Resolution>> ResolveUrls(
    const std::vector<std::string>& urls, const std::map<std::string, Confinement>& confinements,
    const UrlTerms& terms, const EndpointSet& previous, bool recheck = false);

}  // namespace outrider::discovery
