#include "proxy/route/filters.h"

#include <algorithm>

#include "proxy/route/path.h"

namespace outrider {
namespace {

// CGI, WSGI and Rack cannot tell '_' from '-', so either spelling has to go.
void RemoveFields(std::string_view name, Head& head) {
  const auto fold = [](char c) { return c == '_' ? '-' : ToLower(c); };
  head.RemoveIf([&](const Head::Field& field) {
    return std::ranges::equal(head.View(field.name), name, {}, fold, fold);
  });
}

}  // namespace

std::string_view HostOf(std::string_view authority) {
  return authority.substr(
      0, authority.starts_with('[') ? authority.find(']') + 1 : authority.find(':'));
}

void ModifyFields(const HeaderModifier& modifier, Head& head) {
  for (const std::string& name : modifier.remove) RemoveFields(name, head);
  for (const Header& header : modifier.set) RemoveFields(header.name, head);
  for (const Header& header : modifier.set) head.Add(header.name, header.value);
  for (const Header& header : modifier.add) head.Add(header.name, header.value);
}

void Rewrite(const RouteConfig& route, Head& request) {
  if (!route.rewritten_host.empty()) {
    request.control().authority = request.Store(route.rewritten_host);
  }
  if (route.rewritten_path.kind != PathModifier::Kind::kNone) {
    request.control().target = request.Store(ModifyTarget(route.rewritten_path, route, request));
  }
  ModifyFields(route.request_headers, request);
}

std::string LocationOf(const RouteConfig& route, const Head& request, std::string_view scheme) {
  const Redirect& redirect = *route.redirect;
  std::string_view host = HostOf(request.authority());
  std::string port(request.authority().substr(host.size()));
  if (!redirect.hostname.empty()) host = redirect.hostname;
  if (!redirect.scheme.empty()) {
    scheme = redirect.scheme;
    port.clear();
  }
  if (redirect.port != 0) port = ':' + std::to_string(redirect.port);
  if (port == (scheme == "https" ? ":443" : ":80")) port.clear();
  const std::string target = ModifyTarget(redirect.path, route, request);
  return std::string(scheme).append("://").append(host).append(port).append(target == "*" ? "/"
                                                                                          : target);
}

std::string ModifyTarget(const PathModifier& modifier, const RouteConfig& route,
                         const Head& request) {
  if (modifier.kind == PathModifier::Kind::kNone || request.target() == "*") {
    return std::string(request.target());
  }
  std::string path = modifier.replacement;
  if (modifier.kind == PathModifier::Kind::kPrefix) {
    if (path.ends_with('/')) path.pop_back();
    path += PathBelow(route.path_prefix, request.path());
    // An application could take what follows two slashes for a host, and so be led past a guard.
    if (!route.path_prefix.empty() && !path.empty()) {
      path.erase(0, std::min(path.find_first_not_of('/'), path.size()) - 1);
      if (path.starts_with("/\\")) path.replace(1, 1, "%5C");
    }
  }
  if (path.empty()) path += '/';
  return path.append(request.target().substr(request.path().size()));
}

}  // namespace outrider
