// Objects in the namespace `shop`, written briefly.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "control/controller/discovery/changes.h"
#include "control/controller/discovery/objects.h"

namespace outrider::controller::discovery {

inline constexpr char kWebIdentity[] = "spiffe://test/ns/shop/sa/web";

inline Ip IpOf(const std::string& text) { return Ip::Parse(text).value(); }
inline PeerAddress At(const std::string& ip, uint16_t port = 80) { return {IpOf(ip), port}; }
inline ObjectKey InShop(const std::string& name) { return {"shop", name}; }

inline Service WebService() {
  return {.key = InShop("web"), .ips = {IpOf("10.96.0.10")}, .ports = {{"main", 80}}};
}

inline EndpointSlice WebSlice(std::vector<EndpointSlice::Endpoint> endpoints,
                              uint16_t port = 8080) {
  return {.service = InShop("web"), .ports = {{"main", port}}, .endpoints = std::move(endpoints)};
}

inline Pod MeshedPod(const std::string& name, const std::string& ip) {
  return {.key = InShop(name),
          .uid = name + "-uid",
          .account = "web",
          .node = "n1",
          .ips = {IpOf(ip)},
          .plan = capture::Plan()};
}

template <typename T>
Changes<T> Putting(const std::string& name, T object, uint64_t version = 1) {
  return {{{InShop(name), std::make_shared<const T>(std::move(object))}}, version, version};
}

template <typename T>
Changes<T> Removing(const std::string& name, uint64_t version = 1) {
  return {{{InShop(name), nullptr}}, version, version};
}

}  // namespace outrider::controller::discovery
