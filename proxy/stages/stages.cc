#include "proxy/stages/stages.h"

#include <array>
#include <utility>

namespace outrider::stages {

// Each returns null for a route that does not use it.
using Maker = std::unique_ptr<pipeline::Stage>(const RouteConfig& route);

// Every stage, in the order in which it sees requests.
Maker MakeAllowedPeers, MakeUrlRewrite, MakeHeaderModifiers;
constexpr std::array kMakers = {
    MakeAllowedPeers,  // First, so that no other works for a caller who is refused.
    MakeUrlRewrite,
    MakeHeaderModifiers,
};

std::vector<std::unique_ptr<pipeline::Stage>> StagesOf(const RouteConfig& route) {
  std::vector<std::unique_ptr<pipeline::Stage>> stages;
  for (Maker* make : kMakers) {
    if (std::unique_ptr<pipeline::Stage> stage = make(route)) stages.push_back(std::move(stage));
  }
  return stages;
}

}  // namespace outrider::stages
