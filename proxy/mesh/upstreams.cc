#include "proxy/mesh/upstreams.h"

#include <utility>

namespace outrider::mesh {

// Tunnels outlast a drain, as what the application calls does, so none waits for their bytes.
Upstreams::Upstreams(size_t workers)
    : workers_(workers),
      tunnels_(new upstream::ClusterSpec{
          .name = requests_->name, .outbound = true, .stats = requests_->stats}) {}

Upstreams::Spec Upstreams::NewSpec(std::string name, bool outbound) const {
  return Spec(
      new upstream::ClusterSpec{.name = std::move(name),
                                .outbound = outbound,
                                .stats = std::make_shared<upstream::StatsByWorker>(workers_)});
}

Upstreams::Spec Upstreams::Of(const Destination& destination) {
  if (destination.kind == Destination::Kind::kOutside) return outside_;
  if (destination.kind == Destination::Kind::kPod) return pods_;
  const std::scoped_lock lock(mutex_);
  if (Spec known = services_[destination.name].lock()) return known;
  const Spec spec = NewSpec(destination.name, /*outbound=*/true);
  services_[destination.name] = spec;
  std::erase_if(services_, [](const auto& entry) { return entry.second.expired(); });
  return spec;
}

std::vector<Upstreams::Spec> Upstreams::All() {
  std::vector<Spec> all = {requests_, pods_, outside_};
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, service] : services_) {
    if (Spec spec = service.lock()) all.push_back(std::move(spec));
  }
  return all;
}

}  // namespace outrider::mesh
