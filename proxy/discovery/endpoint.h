#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/cells.h"
#include "proxy/config/address.h"
#include "proxy/config/endpoint_url.h"
#include "proxy/discovery/endpoint_info.h"
#include "proxy/event/time.h"
#include "proxy/tls/credentials.h"

namespace outrider::upstream {

// One of an upstream's URLs, and how to speak to what it names.
struct Destination {
  std::string text;  // As it was written.
  EndpointUrl url;
  std::shared_ptr<tls::ClientCredentials> tls;  // For https.
  std::string server_name;
};

// One place where an application listens, and what is known of its health. All workers share it.
class Endpoint : public Destination {
 public:
  // What active checks say. Without them it is `kPassing`.
  enum class Check : uint8_t { kPassing, kAwaited, kFailing };

  // One worker's cells, on a cache line of their own.
  struct alignas(64) Load {
    metrics::Gauge active;
    metrics::Counter requests;
    metrics::Counter failures;
  };

  Endpoint(const Destination& destination, std::vector<Address> addresses, size_t workers,
           Check check);

  bool passing() const { return check.load(std::memory_order_relaxed) == Check::kPassing; }
  bool ejected(MonotonicTime now) const {
    return now < ejected_until.load(std::memory_order_relaxed) || silent();
  }
  bool silent() const { return silent_pools.load(std::memory_order_relaxed) > 0; }
  bool usable(MonotonicTime now) const { return passing() && !ejected(now); }

  void SetLastError(std::string_view error);
  // All but the upstream's name.
  EndpointInfo Describe() const;

  const std::vector<Address> addresses;  // Tried in turn. Only localhost has more than one.
  const std::string name;
  std::vector<Load> loads;

  std::atomic<Check> check;
  std::atomic<MonotonicTime> ejected_until = MonotonicTime();
  std::atomic<uint32_t> failures_in_a_row = 0;
  std::atomic<uint32_t> ejections_in_a_row = 0;
  std::atomic<uint32_t> silent_pools = 0;  // Those that get no answer from it, and keep trying.
  // Learned from its answers: it has refused HTTP/1, or has required it.
  std::atomic<bool> refuses_http1 = false;
  std::atomic<bool> requires_http1 = false;

 private:
  mutable std::mutex mutex_;
  std::string last_error_;
};

}  // namespace outrider::upstream
