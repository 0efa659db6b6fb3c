#pragma once

#include <mutex>
#include <string>
#include <utility>

namespace outrider::sidecar {

// The roots, in PEM, that came with the sidecar's certificate. It trusts the controller by these as
// well as by its CA file, which the kubelet updates only every minute or so. Any thread may call.
class KnownRoots {
 public:
  std::string Get() const {
    const std::lock_guard lock(mutex_);
    return pem_;
  }

  void Set(std::string pem) {
    const std::lock_guard lock(mutex_);
    pem_ = std::move(pem);
  }

 private:
  mutable std::mutex mutex_;
  std::string pem_;
};

}  // namespace outrider::sidecar
