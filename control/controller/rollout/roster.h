#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "api/fleet.pb.h"
#include "control/controller/rollout/assignment.h"
#include "control/controller/rollout/policy_set.h"
#include "control/controller/rollout/rollout.h"

namespace outrider::rollout {

// The connected sidecars: this replica's own, which it keeps supplied with their assignments, and
// at the leader those that followers relay. Any thread may call.
class Roster {
 public:
  // One sidecar's stream.
  class Link {
   public:
    // Must not block, or call the roster.
    virtual void Send(v1::SidecarCommand command) = 0;

   protected:
    ~Link() = default;
  };

  using Streams = std::map<uint64_t, std::shared_ptr<const v1::Sidecar>>;

  static constexpr size_t kMaxStreams = 20'000;

  // A follower's sidecars are forgotten once it has been silent this long. By then they have missed
  // its pings and found another replica.
  static constexpr absl::Duration kRelayLifetime = absl::Seconds(20);

  // A follower relays five times a second, and its list counts as stale after this long.
  static constexpr absl::Duration kRelayFreshness = absl::Seconds(2);

  // There are descriptors for `room` streams.
  explicit Roster(size_t room = kMaxStreams) : max_streams_(std::min(room, kMaxStreams)) {}

  // Sends a new assignment to each sidecar whose own has changed.
  void SetPolicies(std::shared_ptr<const PolicySet> policies);

  // Returns the stream's number. `link` is used until `Leave`.
  absl::StatusOr<uint64_t> Join(Link& link, v1::Sidecar sidecar);
  void Update(uint64_t stream, v1::Sidecar sidecar);
  // Gives the sidecar these labels, whatever it reports from now on.
  void Relabel(uint64_t stream, const std::vector<std::pair<std::string, std::string>>& labels);
  void Leave(uint64_t stream);

  // The sidecars that are connected to this replica.
  Streams Local() const;

  // This replica's sidecars and the relayed ones, each once, in order of namespace.
  Sidecars All(absl::Time now);

  // Sends the order to this replica's sidecars. A follower gets it in the answer to its next relay.
  void Order(const v1::OrderSidecarsRequest& request);

  // Takes in a follower's changes, and returns the orders that wait for its sidecars.
  absl::StatusOr<v1::RelayResponse> Relay(const v1::RelayRequest& request, absl::Time now);

  // Whether `All` has every sidecar of that follower, as it now is.
  bool Hears(const std::string& replica, absl::Time now) const;

  uint64_t assignments_sent() const;

 private:
  struct Member {
    Link* link;
    std::shared_ptr<const v1::Sidecar> sidecar;
    bool is_relabelled = false;

    // Of the last assignment.
    bool is_supplied = false;
    std::string withheld;
    fleet::RevisionIds ids;
    bool trial = false;
    uint64_t version = 0;
  };

  struct Follower {
    Streams streams;
    absl::Time heard;
    bool partial = false;
    v1::RelayResponse waiting;
  };

  // Sends the member its assignment, unless it already has that one.
  void Supply(Member& member);

  const size_t max_streams_;
  mutable std::mutex mutex_;
  std::shared_ptr<const PolicySet> policies_;
  std::map<const v1::PolicyRevision*, std::string> configs_;  // As JSON; into `policies_`.
  std::map<uint64_t, Member> members_;
  std::map<std::string, Follower> followers_;
  uint64_t last_stream_ = 0;
  uint64_t assignments_sent_ = 0;
};

}  // namespace outrider::rollout
