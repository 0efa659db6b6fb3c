#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "control/controller/discovery/catalog.h"
#include "proxy/config/address.h"
#include "proxy/config/mesh.h"

namespace outrider::controller::discovery {

// How much of a caller's locality decides which endpoints it gets.
enum class Scope : uint8_t { kCluster, kZone, kNode };

// Where a caller runs.
struct Locality {
  // Without what makes no difference in that scope, so that callers can share an answer.
  Locality Within(Scope scope) const;

  auto operator<=>(const Locality&) const = default;

  std::string node;
  std::string zone;
};

// What stands behind one address and port. A Service's endpoints are chosen as kube-proxy chooses
// them for a ClusterIP (CategorizeEndpoints in its pkg/proxy/topology.go).
class Resolution {
 public:
  // Valid until `catalog` changes.
  Resolution(const Catalog& catalog, const std::string& trust_domain, const PeerAddress& address);

  Scope scope() const { return scope_; }
  // False if the address counts as outside only because no Service port and no pod has it.
  bool is_known() const { return is_known_; }
  mesh::Destination For(const Locality& caller) const;

 private:
  struct Candidate {
    mesh::Destination::Endpoint endpoint;
    const EndpointSlice::Endpoint* listed;
    bool is_ready;  // Otherwise it is serving and terminating.
  };

  void AddCandidates(const Catalog& catalog, const std::string& trust_domain,
                     const Service& service, const Port& port, bool is_v4);

  mesh::Destination destination_;      // A Service's has no endpoints yet.
  std::vector<Candidate> candidates_;  // In order of address.
  Scope scope_ = Scope::kCluster;
  bool is_known_ = false;
  bool is_node_local_ = false;

  // Whether every ready candidate has such a hint.
  bool has_node_hints_ = false;
  bool has_zone_hints_ = false;
};

}  // namespace outrider::controller::discovery
