#include "proxy/server/probe_url.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "proxy/config/path.h"
#include "proxy/http/field.h"

namespace outrider::server {
namespace {

// The parts of a URI reference (RFC 3986 §4.1), without its fragment.
struct Reference {
  explicit Reference(std::string_view text) {
    text = text.substr(0, text.find('#'));
    const size_t slashes = text.find("//");
    const bool has_scheme = slashes != text.npos && slashes == text.find_first_of(":/?") + 1 &&
                            text[slashes - 1] == ':';
    if (has_scheme) scheme = text.substr(0, slashes - 1);
    if (has_scheme || slashes == 0) {
      text.remove_prefix(slashes + 2);
      authority = text.substr(0, text.find_first_of("/?"));
      text.remove_prefix(authority->size());
    }
    path = text.substr(0, text.find('?'));
    query = text.substr(path.size());
  }

  std::string_view scheme;
  std::optional<std::string_view> authority;
  std::string_view path;
  std::string_view query;  // With its question mark.
};

// Escapes `unsafe`, blanks and what is not printable ASCII.
std::string Escaped(std::string_view text, std::string_view unsafe) {
  std::string escaped;
  for (const unsigned char c : text) {
    if (c <= ' ' || c > '~' || unsafe.find(static_cast<char>(c)) != unsafe.npos) {
      absl::StrAppendFormat(&escaped, "%%%02X", c);
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

std::string TargetOf(std::string_view path, std::string_view query) {
  return (path.starts_with('/') ? "" : "/") + Escaped(path, "\"<>\\^`{|}") + Escaped(query, "");
}

}  // namespace

ProbeUrl ProbeUrl::Of(bool tls, uint16_t port, std::string_view path) {
  const Reference reference(path);
  return {.tls = tls, .port = port, .target = TargetOf(reference.path, reference.query)};
}

std::optional<ProbeUrl> ProbeUrl::Follow(std::string_view location, const Ip& pod) const {
  const Reference reference(location);
  ProbeUrl next = *this;
  std::string path(reference.path);
  if (reference.authority) {
    if (!reference.scheme.empty()) {
      next.tls = EqualsIgnoringCase(reference.scheme, "https");
      if (!next.tls && !EqualsIgnoringCase(reference.scheme, "http")) return std::nullopt;
    }
    std::string_view host = HostOf(*reference.authority);
    const std::string_view digits =
        reference.authority->substr(std::min(host.size() + 1, reference.authority->size()));
    if (host.size() > 2 && host.starts_with('[')) host = host.substr(1, host.size() - 2);
    const uint64_t number =
        digits.empty() ? (next.tls ? 443 : 80) : ParseDecimal(digits).value_or(0);
    if (Ip::Parse(host) != pod || !std::in_range<uint16_t>(number)) return std::nullopt;
    next.port = static_cast<uint16_t>(number);
    next.keeps_host = keeps_host && reference.scheme.empty();
  } else if (!path.starts_with('/')) {
    const std::string base = target.substr(0, target.find('?'));
    path = path.empty() ? base : base.substr(0, base.rfind('/') + 1) + path;
  }
  if (path.find("/.") != path.npos) path = NormalizePath(path, kCountsEmpty);
  next.target = TargetOf(path, reference.query);
  return next;
}

}  // namespace outrider::server
