#include "proxy/discovery/endpoint_set.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proxy/config/address.h"
#include "proxy/config/endpoint_url.h"

namespace outrider::discovery {
namespace {

absl::StatusOr<Destination> DestinationOf(const std::string& text, const UrlTerms& terms) {
  absl::StatusOr<EndpointUrl> url = EndpointUrl::Parse(text);
  if (!url.ok()) return url.status();
  Destination destination = {.text = text, .url = *std::move(url)};
  if (destination.url.scheme != EndpointUrl::Scheme::kHttps) return destination;
  // Without credentials, the endpoint would be called in clear.
  if (terms.tls == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("endpoint \"", text, "\": the upstream has no TLS credentials loaded"));
  }
  destination.tls = terms.tls;
  destination.server_name =
      terms.server_name.empty() ? destination.url.address.host : terms.server_name;
  return destination;
}

absl::StatusOr<std::vector<Address>> ResolveNow(const Source& source) {
  const Destination& destination = source.destination();
  absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(destination.url.address);
  if (!addresses.ok() || !source.confinement()) return addresses;
  const absl::Status status = source.confinement()->Filter(*addresses);
  if (status.ok()) return addresses;
  return absl::Status(status.code(),
                      absl::StrCat("endpoint \"", destination.text, "\": ", status.message()));
}

bool HasTerms(const Source& source, const Destination& destination,
              const std::optional<Confinement>& confinement) {
  return source.destination().tls == destination.tls &&
         source.destination().server_name == destination.server_name &&
         source.confinement() == confinement;
}

}  // namespace

bool EndpointSet::follows_dns() const {
  return std::ranges::any_of(resolutions,
                             [](const Resolution& each) { return each.source->follows_dns(); });
}

bool EndpointSet::awaits_lookup() const {
  return std::ranges::any_of(resolutions, &Resolution::awaits_lookup);
}

bool EndpointSet::IsFreshAsOf(MonotonicTime time) const {
  return std::ranges::all_of(resolutions, [time](const Resolution& each) {
    return !each.source->follows_dns() || each.fresh_as_of >= time;
  });
}

std::vector<std::shared_ptr<Endpoint>> EndpointSet::Endpoints() const {
  std::vector<std::shared_ptr<Endpoint>> all;
  for (const Resolution& each : resolutions) {
    all.insert(all.end(), each.endpoints.begin(), each.endpoints.end());
  }
  return all;
}

absl::StatusOr<std::vector<Resolution>> ResolveUrls(
    const std::vector<std::string>& urls, const std::map<std::string, Confinement>& confinements,
    const UrlTerms& terms, const EndpointSet& previous, bool recheck) {
  std::multimap<std::string_view, const Resolution*> unclaimed;
  for (const Resolution& old : previous.resolutions) {
    unclaimed.emplace(old.source->destination().text, &old);
  }
  std::vector<Resolution> resolutions;
  resolutions.reserve(urls.size());
  for (const std::string& url : urls) {
    absl::StatusOr<Destination> destination = DestinationOf(url, terms);
    if (!destination.ok()) return destination.status();
    std::optional<Confinement> confinement;
    if (confinements.contains(url)) confinement = confinements.at(url);
    const auto old = unclaimed.extract(url);
    const bool kept = old && HasTerms(*old.mapped()->source, *destination, confinement);
    Resolution& resolution = resolutions.emplace_back(
        kept ? *old.mapped()
             : Resolution{.source = std::make_shared<Source>(*std::move(destination), terms.workers,
                                                             std::move(confinement))});
    if ((kept && !recheck) || (terms.names_may_wait && resolution.source->follows_dns())) continue;
    const absl::StatusOr<std::vector<Address>> addresses = ResolveNow(*resolution.source);
    if (!addresses.ok()) return addresses.status();
    if (!kept) resolution.SetAddresses(*addresses, terms.first_check);
  }
  return resolutions;
}

}  // namespace outrider::discovery
