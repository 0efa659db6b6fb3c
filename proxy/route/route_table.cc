#include "proxy/route/route_table.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "proxy/http/field.h"

namespace outrider {
namespace {

std::string_view HostOf(std::string_view authority) {
  if (!authority.ends_with(']')) authority = authority.substr(0, authority.rfind(':'));
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return authority;
}

bool MatchesHost(const Route& route, std::string_view authority) {
  return route.hosts.empty() ||
         std::ranges::any_of(route.hosts, [host = HostOf(authority)](const std::string& name) {
           return EqualsIgnoringCase(HostOf(name), host);
         });
}

bool MatchesPath(std::string_view prefix, std::string_view target) {
  if (prefix.empty()) return true;
  if (!target.starts_with(prefix)) return false;
  target.remove_prefix(prefix.size());
  return target.empty() || target.front() == '/' || target.front() == '?';
}

}  // namespace

RouteTable::RouteTable(std::string listener, std::shared_ptr<ListenerStats> stats,
                       std::vector<Route> routes)
    : listener_(std::move(listener)), stats_(std::move(stats)), routes_(std::move(routes)) {
  for (Route& route : routes_) {
    if (route.path_prefix.ends_with('/')) route.path_prefix.pop_back();
  }
  std::ranges::stable_sort(routes_, std::greater(), [](const Route& route) {
    return std::pair(!route.hosts.empty(), route.path_prefix.size());
  });
}

const Route* RouteTable::Match(std::string_view authority, std::string_view target) const {
  for (const Route& route : routes_) {
    if (MatchesPath(route.path_prefix, target) && MatchesHost(route, authority)) return &route;
  }
  return nullptr;
}

}  // namespace outrider
