#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "metrics/cells.h"
#include "proxy/config/upstream_settings.h"
#include "proxy/discovery/source.h"
#include "proxy/upstream/pace.h"
#include "proxy/upstream/pool.h"
#include "proxy/upstream/retry_budget.h"

namespace outrider::upstream {

struct ClusterStats {
  metrics::LongTimeHistogram response_time;
  std::array<metrics::Counter, kErrorTypeNames.size()> errors;  // Failed tries.
  metrics::Counter retries;
  metrics::Counter retries_over_budget;
  metrics::Counter ejections;
};

// An endpoint that a request was taken away from.
struct FailedTry {
  std::string endpoint;
  std::string cause;  // An error type of RFC 9209, or a status.
};

// One worker's view of a named upstream: it chooses among the endpoints, and keeps their pools.
class Cluster {
 public:
  // It lasts at least as long as `load.active` is above zero.
  struct Member final : Pool::Observer {
    Member(Cluster& of, const std::shared_ptr<Endpoint>& shared)
        : cluster(of),
          endpoint(*shared),
          load(shared->loads[of.worker_]),
          pool(of.io_, shared, this) {}
    ~Member();

    void OnMayHaveMoved() override { cluster.AskAgain(); }
    void OnSilenceChanged() override;

    Cluster& cluster;
    Endpoint& endpoint;
    Endpoint::Load& load;
    Pool pool;
    Pace pace;
    // When connecting first failed, unless it has taken a request since.
    MonotonicTime down_since = kNever;
    bool gone = false;  // It is no longer one of the upstream's.
  };

  Cluster(IoContext& io, std::string name, std::shared_ptr<ClusterStats> stats, size_t worker,
          size_t workers);

  // Requests in progress stay where they are, and their retries follow the change.
  void Configure(const Policy& policy, std::vector<std::shared_ptr<Origin>> origins);

  // An endpoint that is not among `tried`. Null if there is none.
  Member* Pick(std::span<const FailedTry> tried);

  // Whether one more request would be beyond the caps.
  bool IsFull(const Member& member) const;

  // Whether any endpoint is not silent.
  bool AnyAnswers() const;

  // Of all its endpoints.
  std::vector<Address> Addresses() const;

  // Has the upstream's names looked up again. False if it has none.
  bool AskAgain();
  // Whether each has been, by a look-up that began no earlier than `time`.
  bool IsFreshAsOf(MonotonicTime time) const;

  void OnSuccess(Member& member);
  // `reachable` is false if it did not take the connection.
  void OnFailure(Member& member, std::string_view error, bool reachable);

  void OnRequest() { budget_.OnRequest(now()); }
  [[nodiscard]] bool SpendRetry();
  // From `wait` to twice that.
  Duration WithJitter(Duration wait);

  // Frees the pools of endpoints that have gone, once their last request has.
  void Tidy();
  // The same as a pool's, for all of them.
  bool Sending();
  bool InUse();
  void OnOptionsChanged();
  void ReviewTrust();

  IoContext& io() const { return io_; }
  const std::string& name() const { return name_; }
  const Policy& policy() const { return policy_; }
  ClusterStats& stats() const { return *stats_; }
  size_t size() const { return size_; }
  // Both explain a size of zero.
  bool awaits_lookup() const { return awaits_lookup_; }
  const std::string& lookup_error() const { return lookup_error_; }

 private:
  MonotonicTime now() const { return io_.loop.now(); }
  std::span<const std::unique_ptr<Member>> current() const { return {members_.data(), size_}; }
  size_t ShareOf(size_t total) const;
  uint64_t Random();
  void Refresh();
  Member* Choose(absl::FunctionRef<bool(const Member&)> eligible);
  Member* LessLoaded(Member* first, Member* second);
  void Eject(Endpoint& endpoint, std::string_view error, bool reachable);
  void NoteEjection(Endpoint& endpoint, std::string_view error);

  IoContext& io_;
  const std::string name_;
  const std::shared_ptr<ClusterStats> stats_;
  const size_t worker_;
  const size_t workers_;
  Policy policy_;
  std::vector<std::shared_ptr<Origin>> origins_;
  std::vector<std::unique_ptr<Member>> members_;  // The first `size_`; then those that have gone.
  size_t size_ = 0;
  size_t turn_;
  uint64_t random_;
  uint64_t changes_seen_ = 0;
  RetryBudget budget_;
  std::string lookup_error_;
  bool awaits_lookup_ = false;
};

}  // namespace outrider::upstream
