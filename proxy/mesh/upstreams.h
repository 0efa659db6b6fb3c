#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proxy/config/mesh.h"
#include "proxy/upstream/cluster.h"

namespace outrider::mesh {

// The upstreams that logs and metrics name for captured connections: "application", "pod",
// "outside", and each Service's port for as long as a worker calls it. Thread-safe.
class Upstreams {
 public:
  using Spec = std::shared_ptr<const upstream::ClusterSpec>;

  explicit Upstreams(size_t workers);

  const Spec& application(bool bytes_only) const { return bytes_only ? tunnels_ : requests_; }
  Spec Of(const Destination& destination);
  std::vector<Spec> All();

 private:
  Spec NewSpec(std::string name, bool outbound) const;

  const size_t workers_;
  const Spec requests_ = NewSpec("application", /*outbound=*/false);
  const Spec tunnels_;
  const Spec pods_ = NewSpec("pod", /*outbound=*/true);
  const Spec outside_ = NewSpec("outside", /*outbound=*/true);

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const upstream::ClusterSpec>> services_;
};

}  // namespace outrider::mesh
