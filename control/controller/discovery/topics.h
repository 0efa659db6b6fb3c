#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "control/controller/discovery/catalog.h"
#include "control/controller/discovery/mailbox.h"
#include "control/controller/discovery/resolution.h"

namespace outrider::controller::discovery {

// A sidecar, as far as its addresses go.
struct Follower {
  Locality locality;
  std::set<PeerAddress> addresses;
  Mailbox mailbox;
};

// The addresses that any sidecar follows, with their answers. An answer is worked out and encoded
// once for all the followers that get the same. It does no I/O and takes no lock.
class Topics {
 public:
  // `catalog` outlives this.
  Topics(const Catalog& catalog, std::string trust_domain)
      : catalog_(catalog), trust_domain_(std::move(trust_domain)) {}

  // Puts the answer in the follower's mailbox, also if it follows the address already.
  void Follow(Follower& follower, const PeerAddress& address);
  void Drop(Follower& follower, const PeerAddress& address);
  // Before the follower goes.
  void DropAll(Follower& follower);

  // After a change to the catalog: mails each answer for a port of `ip` that now differs.
  void Refresh(const Ip& ip, absl::FunctionRef<void(Follower&)> on_mail);

  size_t size() const { return topics_.size(); }
  // Each address, counted once for each of its followers.
  size_t follow_count() const { return follow_count_; }

 private:
  struct Topic {
    Scope scope = Scope::kCluster;
    std::map<Locality, Encoded> answers;  // By locality within that scope.
    std::set<Follower*> followers;
  };

  const Catalog& catalog_;
  const std::string trust_domain_;
  std::map<PeerAddress, Topic> topics_;
  size_t follow_count_ = 0;
};

}  // namespace outrider::controller::discovery
