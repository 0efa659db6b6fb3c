#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "api/config.pb.h"
#include "api/control.pb.h"
#include "control/config/grants.h"
#include "control/config/layers.h"
#include "proxy/config/proxy_config.h"

namespace outrider::config {

// What a new control layer does, if it changes nothing but endpoints.
struct EndpointEdits {
  std::vector<EndpointsConfig> lists;
  std::vector<v1::Change> changes;  // As ListChanges would give them for the whole config.
};

// Recognises a new control layer that changes only the endpoints of existing upstreams, in a time
// that depends on the size of that layer and not on the layers below it.
class EndpointEditFinder {
 public:
  // It keeps pointers into the file, flags and policies of `layers`, which must not change while it
  // is used. `confinements` are the policies', as `Layers::Resolve` gives them.
  explicit EndpointEditFinder(const Layers& layers, Confinements confinements = {});

  // `before` is the control layer in force, and `after` need not have been validated. Returns edits
  // only if ValidateLayer and Layers::Resolve would accept `after`, and give that same result.
  // Otherwise the caller must use those, which also say what is wrong.
  std::optional<EndpointEdits> Find(const v1::Config& before, const v1::Config& after) const;

 private:
  // The highest layer's entry that gives the upstream endpoints: `in_control` or one below, or
  // null.
  const v1::Upstream* Giver(const std::string& name, const v1::Upstream* in_control) const;

  std::map<absl::string_view, const v1::Upstream*> givers_below_;
  Confinements confinements_;
};

}  // namespace outrider::config
