// A route as plain data. api/config.proto says what each value means.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/options.h"
#include "proxy/files/settings.h"
#include "proxy/upstream/policy.h"

namespace outrider {

struct Header {
  std::string name;
  std::string value;
};

struct HeaderModifier {
  bool empty() const { return set.empty() && add.empty() && remove.empty(); }

  std::vector<Header> set;
  std::vector<Header> add;
  std::vector<std::string> remove;
};

struct PathModifier {
  enum class Kind : uint8_t { kNone, kPrefix, kWhole };

  Kind kind = Kind::kNone;
  std::string replacement;
};

struct Redirect {
  std::string scheme;
  std::string hostname;
  uint16_t port = 0;
  PathModifier path;
  uint16_t status = 302;
};

struct DirectResponse {
  uint16_t status = 200;
  std::string body;
  std::string content_type;
};

struct BackendRef {
  std::string upstream;
  uint32_t weight = 1;
};

// An empty string or list is one that was not given.
struct RouteConfig {
  std::string name;

  std::vector<std::string> hosts;
  std::string path_prefix;  // Normalised, with no last slash.
  std::string path_exact;   // Normalised.
  std::string method;
  std::vector<Header> headers;

  // Exactly one of these.
  std::vector<BackendRef> backends;
  std::optional<files::Settings> files;
  std::optional<Redirect> redirect;
  std::optional<DirectResponse> direct_response;

  std::string rewritten_host;
  PathModifier rewritten_path;
  HeaderModifier request_headers;
  HeaderModifier response_headers;
  Duration timeout{};  // Zero for none.
  upstream::RetryPolicy retry;
  std::vector<std::string> allowed_peers;
};

}  // namespace outrider
