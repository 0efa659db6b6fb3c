#include "control/config/validate.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "api/options.h"
#include "control/config/option.h"
#include "control/config/paths.h"
#include "control/config/quantity.h"
#include "control/config/wording.h"
#include "proxy/net/address.h"
#include "proxy/upstream/endpoint_url.h"

namespace outrider {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::RepeatedPtrField;

constexpr int kMaxListEntries = 10'000;
constexpr size_t kMaxTextBytes = 4096;
constexpr size_t kMaxHostBytes = 253;

absl::Status CheckText(absl::string_view text) {
  // Refused without being repeated, so that a pasted key reaches no reply and no log. The second
  // form is the first in base64, as a Kubernetes Secret holds it.
  if (absl::StrContains(text, "-----BEGIN") || absl::StartsWith(text, "LS0tLS1CRUdJT")) {
    return Invalid("this looks like the content of a PEM file; a config holds only its path");
  }
  if (text.size() > kMaxTextBytes) return Invalid("longer than ", kMaxTextBytes, " bytes");
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) {
    return Invalid(Quoted(text), " holds a line break or another control character");
  }
  return absl::OkStatus();
}

absl::Status CheckShape(const Message& message, const std::string& path);

absl::Status CheckListShape(const Message& message, const FieldDescriptor* field,
                            const std::string& path) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const int size = reflection.FieldSize(message, field);
  if (size > kMaxListEntries) return Invalid(path, ": more than ", kMaxListEntries, " entries");
  absl::Status status;
  for (int i = 0; i < size && status.ok(); ++i) {
    if (field->message_type() != nullptr) {
      const Message& entry = reflection.GetRepeatedMessage(message, field, i);
      status = CheckShape(entry, EntryPath(path, i, NameOf(entry)));
    } else {
      status =
          About(EntryPath(path, i), CheckText(reflection.GetRepeatedString(message, field, i)));
    }
  }
  return status;
}

// The rules that hold for every message, list and string.
absl::Status CheckShape(const Message& message, const std::string& path) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Invalid(path.empty() ? "config" : path, ": this release has no field number ",
                   unknown.field(0).number());
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  absl::Status status;
  for (const FieldDescriptor* field : fields) {
    const std::string field_path = FieldPath(path, field->name());
    if (field->is_repeated()) {
      status.Update(CheckListShape(message, field, field_path));
    } else if (field->message_type() != nullptr) {
      status.Update(CheckShape(reflection.GetMessage(message, field), field_path));
    } else if (field->type() == FieldDescriptor::TYPE_STRING) {
      status.Update(About(field_path, CheckText(reflection.GetString(message, field))));
    } else if (field->name() == "remove" && fields.size() > 2) {
      status.Update(Invalid(field_path, ": an entry that is removed takes only its name"));
    }
  }
  return status;
}

absl::Status CheckHost(absl::string_view host) {
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  const auto legal = [bracketed](char c) {
    return bracketed ? absl::ascii_isxdigit(c) || c == ':' || c == '.'
                     : absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (!host.empty() && host.size() <= kMaxHostBytes &&
      std::ranges::all_of(bracketed ? host.substr(1, host.size() - 2) : host, legal)) {
    return absl::OkStatus();
  }
  return Invalid("expected an ASCII host name with no scheme, port or wildcard, not ",
                 Quoted(host));
}

absl::Status CheckPathPrefix(absl::string_view prefix) {
  if (!prefix.empty() && prefix.front() != '/')
    return Invalid(Quoted(prefix), " must start with /");
  if (absl::EndsWith(prefix, "*")) {
    return Invalid(Quoted(prefix), " needs no wildcard: a prefix takes every path below it");
  }
  const auto legal = [](char c) { return absl::ascii_isgraph(c) && c != '?' && c != '#'; };
  if (!std::ranges::all_of(prefix, legal)) {
    return Invalid(Quoted(prefix), " must be a path as clients send it: percent-encoded, no query");
  }
  return absl::OkStatus();
}

absl::Status CheckKeyPair(const v1::KeyPair& pair, const std::string& path) {
  if (!pair.certificate().empty() && !pair.key().empty()) return absl::OkStatus();
  return Invalid(path, ": needs both a certificate and a key");
}

// Checks each entry's name, and then the entry by `check(entry, its path)`.
template <typename Entry, typename Check>
absl::Status CheckEntries(const RepeatedPtrField<Entry>& entries, const std::string& path,
                          const Check& check) {
  std::set<absl::string_view> names;
  absl::Status status;
  for (int i = 0; i < entries.size() && status.ok(); ++i) {
    const std::string& name = entries[i].name();
    if (name.empty()) return Invalid(EntryPath(path, i), ": needs a name");
    if (!IsName(name)) {
      return Invalid(EntryPath(path, i), ".name: ", Quoted(name), " must be at most ",
                     kMaxNameLength,
                     " letters, digits, '.', '_' and '-', and start with a letter or digit");
    }
    if (!names.insert(name).second) {
      return Invalid(EntryPath(path, i), ": an earlier entry is also called ", Quoted(name));
    }
    status = check(entries[i], EntryPath(path, i, name));
  }
  return status;
}

absl::Status CheckRoute(const v1::Route& route, const std::string& path) {
  absl::Status status = About(path + ".path_prefix", CheckPathPrefix(route.path_prefix()));
  for (int i = 0; i < route.hosts_size(); ++i) {
    status.Update(About(EntryPath(path + ".hosts", i), CheckHost(route.hosts(i))));
  }
  return status;
}

absl::Status CheckListener(const v1::Listener& listener, const std::string& path) {
  absl::Status status;
  if (listener.has_address()) {
    status = About(path + ".address", AddressText::Parse(listener.address()).status());
  }
  for (int i = 0; const v1::KeyPair& pair : listener.tls().certificates()) {
    status.Update(CheckKeyPair(pair, EntryPath(path + ".tls.certificates", i++)));
  }
  status.Update(CheckEntries(listener.routes(), path + ".routes", CheckRoute));
  return status;
}

absl::Status CheckUpstream(const v1::Upstream& upstream, const std::string& path) {
  bool uses_tls = upstream.endpoints().empty();  // Then they are another layer's.
  for (int i = 0; i < upstream.endpoints_size(); ++i) {
    const absl::StatusOr<EndpointUrl> url = EndpointUrl::Parse(upstream.endpoints(i));
    if (!url.ok()) return About(EntryPath(path + ".endpoints", i), url.status());
    uses_tls = uses_tls || url->scheme == EndpointUrl::Scheme::kHttps;
  }
  const v1::UpstreamTls& tls = upstream.tls();
  if (upstream.has_tls() && !uses_tls) {
    return Invalid(path, ".tls: would have no effect, because no endpoint is https://");
  }
  absl::Status status;
  if (!tls.server_name().empty()) {
    status = About(path + ".tls.server_name", CheckHost(tls.server_name()));
  }
  if (tls.has_client_certificate()) {
    status.Update(CheckKeyPair(tls.client_certificate(), path + ".tls.client_certificate"));
  }
  return status;
}

absl::Status CheckReadSizes(const v1::BufferOptions& buffer) {
  if (buffer.min_size() <= buffer.max_size()) return absl::OkStatus();
  const std::string min = FormatSize(static_cast<int64_t>(buffer.min_size()));
  const std::string max = FormatSize(static_cast<int64_t>(buffer.max_size()));
  // Blame one that somebody wrote.
  if (buffer.min_size() == Options().buffer.min_size) {
    return Invalid("buffer.max_size: ", max, " is below buffer.min_size, which is ", min);
  }
  return Invalid("buffer.min_size: ", min, " is above buffer.max_size, which is ", max);
}

absl::Status CheckWholeRoute(const v1::Route& route, const std::string& path,
                             const std::set<std::string>& upstreams) {
  if (route.action_case() == v1::Route::ACTION_NOT_SET) return Invalid(path, ": needs an upstream");
  if (upstreams.contains(route.upstream())) return absl::OkStatus();
  return Invalid(path, ".upstream: no upstream is called ", Quoted(route.upstream()),
                 Suggestion(route.upstream(), {upstreams.begin(), upstreams.end()}));
}

absl::Status CheckWholeListener(const v1::Listener& listener, const std::string& path,
                                const std::set<std::string>& upstreams) {
  if (!listener.has_address()) return Invalid(path, ": needs an address");
  if (listener.has_tls() && listener.tls().certificates().empty()) {
    return Invalid(path, ".tls: needs at least one entry in certificates");
  }
  if (listener.routes().empty()) return Invalid(path, ": needs at least one entry in routes");
  return CheckEntries(listener.routes(), path + ".routes",
                      [&](const v1::Route& route, const std::string& route_path) {
                        return CheckWholeRoute(route, route_path, upstreams);
                      });
}

absl::Status CheckDistinctAddresses(const v1::Config& config) {
  std::map<absl::string_view, absl::string_view> users;
  for (const v1::Listener& listener : config.listeners()) {
    const auto [first, is_new] = users.emplace(listener.address(), listener.name());
    if (is_new || absl::EndsWith(listener.address(), ":0")) continue;
    return Invalid("listeners.", listener.name(), ".address: ", Quoted(listener.address()),
                   " is also the address of the listener ", Quoted(first->second));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateLayer(const v1::Config& layer) {
  if (layer.has_version() && layer.version() != 1) {
    return Invalid("version: this release reads version 1, not ", layer.version());
  }
  absl::Status status = CheckShape(layer, "");
  status.Update(CheckEntries(layer.listeners(), "listeners", CheckListener));
  status.Update(CheckEntries(layer.upstreams(), "upstreams", CheckUpstream));
  for (const Option& option : Option::All()) status.Update(option.Check(layer.options()));
  return status;
}

absl::Status ValidateMerged(const v1::Config& config) {
  std::set<std::string> upstreams;
  for (const v1::Upstream& upstream : config.upstreams()) {
    if (upstream.endpoints().empty()) {
      return Invalid("upstreams.", upstream.name(), ": needs at least one entry in endpoints");
    }
    upstreams.insert(upstream.name());
  }
  absl::Status status = CheckEntries(config.listeners(), "listeners",
                                     [&](const v1::Listener& listener, const std::string& path) {
                                       return CheckWholeListener(listener, path, upstreams);
                                     });
  status.Update(CheckDistinctAddresses(config));
  status.Update(CheckReadSizes(config.options().buffer()));
  return status;
}

}  // namespace outrider
