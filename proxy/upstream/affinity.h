#pragma once

#include <memory>
#include <vector>

#include "proxy/http/head.h"
#include "proxy/upstream/cluster.h"

namespace outrider::upstream {

// Whether `request` has credentials that sign in the connection that carries it, and not just the
// request: NTLM or Negotiate (RFC 4559 §6).
bool SignsInConnection(const Head& request);

// The connections to applications that belong to one client's connection alone, because that client
// has signed in on them. They close soon after this is destroyed.
class Affinity {
 public:
  // The endpoint of `cluster` at which the client has signed in, if any.
  Cluster::Member* MemberOf(const Cluster& cluster) const;

  // The client's own pool at `member`. It replaces any other in `cluster`.
  std::shared_ptr<Pool> PoolAt(const Cluster& cluster, Cluster::Member& member, Pool::Kind kind);

 private:
  // The pool keeps its member and its cluster in use.
  struct Tie {
    const Cluster* cluster;
    Cluster::Member* member;
    std::shared_ptr<Pool> pool;
  };

  std::vector<Tie> ties_;
};

}  // namespace outrider::upstream
