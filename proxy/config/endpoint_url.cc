#include "proxy/config/endpoint_url.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace outrider {
namespace {

struct KnownScheme {
  std::string_view prefix;
  EndpointUrl::Scheme scheme;
  std::string_view default_port;
};

constexpr auto kSchemes = std::to_array<KnownScheme>({
    {"http://", EndpointUrl::Scheme::kHttp, ":80"},
    {"h2c://", EndpointUrl::Scheme::kH2c, ":80"},
    {"https://", EndpointUrl::Scheme::kHttps, ":443"},
    {"tcp://", EndpointUrl::Scheme::kTcp, ""},
});

}  // namespace

absl::StatusOr<EndpointUrl> EndpointUrl::Parse(std::string_view url) {
  if (url.starts_with("unix:")) {
    absl::StatusOr<AddressText> address = AddressText::Parse(url);
    if (!address.ok()) return address.status();
    return EndpointUrl{Scheme::kHttp, *std::move(address), "localhost"};
  }
  const auto* known = std::ranges::find_if(kSchemes, [url](const KnownScheme& scheme) {
    return absl::StartsWithIgnoreCase({url.data(), url.size()},
                                      {scheme.prefix.data(), scheme.prefix.size()});
  });
  if (known == kSchemes.end()) {
    return absl::InvalidArgumentError(
        "expected http://, h2c://, https://, tcp:// or unix: at the start");
  }
  std::string_view authority = url.substr(known->prefix.size());
  if (authority.ends_with('/')) authority.remove_suffix(1);
  if (authority.find_first_of("/?#@") != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "expected only a host and a port: requests keep their own paths and credentials");
  }
  // A template that writes `[$(POD_IP)]` serves both families.
  std::string text(authority);
  const size_t bracket = text.find(']');
  if (text.starts_with('[') && bracket != std::string::npos && text.find(':') > bracket &&
      IsIpAddress(authority.substr(1, bracket - 1))) {
    text.erase(bracket, 1).erase(0, 1);
  }
  const bool has_port = text.find(':') != std::string::npos && !text.ends_with(']');
  absl::StatusOr<AddressText> address =
      AddressText::Parse(text + std::string(has_port ? "" : known->default_port));
  if (!address.ok()) return address.status();
  if (address->host.empty()) return absl::InvalidArgumentError("the host is missing");
  if (address->port == 0) return absl::InvalidArgumentError("the port must be from 1 to 65535");
  return EndpointUrl{known->scheme, *std::move(address), text};
}

}  // namespace outrider
