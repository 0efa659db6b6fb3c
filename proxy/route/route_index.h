#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proxy/config/route_config.h"
#include "proxy/http/head.h"

namespace outrider::route {

// Finds a request's route by hashing its host, its path and a field, so that the number of routes
// hardly matters. It never changes, and all workers share it.
class RouteIndex {
 public:
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();
  // An application might take the path for one that another route is there to decide about.
  static constexpr size_t kAmbiguous = kNone - 1;

  explicit RouteIndex(std::vector<RouteConfig> routes);

  // A position in `routes()`, by the Gateway API's precedence; or one of the above.
  size_t Find(const Head& request) const;

  // Whether a request that matched `route` must go on with only one slash at its start. After two,
  // an application could take the first segment for a host, and so leave the route's path.
  static bool MergesLeadingSlashes(const RouteConfig& route) {
    return !route.path_prefix.empty() || !route.path_exact.empty();
  }

  const std::vector<RouteConfig>& routes() const { return routes_; }

 private:
  template <typename Value>
  using Map = absl::flat_hash_map<std::string, Value>;

  // Routes with the same host and path, each list best first.
  struct Rivals {
    std::vector<uint32_t> without_headers;
    Map<Map<std::vector<uint32_t>>> by_first_header;  // Its name, then its value.
  };

  struct Paths {
    Map<Rivals> exact;
    Map<Rivals> prefixes;
    size_t longest_prefix = 0;
  };

  struct Table {
    Map<Paths> by_host;  // A wildcard's key begins at its dot.
    Paths any_host;
  };

  Table MakeTable(bool lenient) const;
  void Add(uint32_t position, bool lenient, Paths& paths) const;
  bool Outranks(size_t position, size_t other) const;
  bool MayDiffer(size_t chosen, size_t other) const;
  bool MayReachGuarded(const Head& request, std::string_view path, size_t chosen) const;
  size_t Find(const Head& request, std::string_view path, const Table& table) const;
  size_t Find(const Head& request, std::string_view path, const Paths& paths) const;
  size_t Find(const Head& request, std::string_view key, const Map<Rivals>& map) const;

  std::vector<RouteConfig> routes_;
  Table table_;
  // The same routes by their `LenientPath`. There is one only if a route guards a path.
  std::optional<Table> lenient_table_;
  bool takes_all_;  // There is one route, with no condition.
};

}  // namespace outrider::route
