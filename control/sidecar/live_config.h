#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "api/control.pb.h"
#include "control/config/endpoint_edits.h"
#include "control/config/layers.h"
#include "control/rpc/author.h"
#include "proxy/server/server.h"

namespace outrider::sidecar {

// The layers of a running server, and the one way to change them. Any thread may call; changes are
// made one at a time.
class LiveConfig {
 public:
  static constexpr uint64_t kFirstVersion = 1;

  struct InForce {
    uint64_t version = kFirstVersion;
    config::Layers layers;
    v1::Config merged;
  };

  struct Terms {
    bool validate_only = false;
    std::optional<uint64_t> expected_version;
  };

  struct Outcome {
    uint64_t version = 0;  // Now in force.
    std::vector<v1::Change> changes;
  };

  // `server` is running `initial`, and outlives this.
  LiveConfig(server::Server& server, InForce initial);

  // Lets `edit` alter a copy of the layers, then puts the result in force and logs it. It refuses
  // what a restart would. After an error nothing has changed. An edit that alters no layer keeps
  // the version.
  absl::StatusOr<Outcome> Change(absl::FunctionRef<void(config::Layers&)> edit, const Terms& terms,
                                 const rpc::Author& author);

  // Validates `layer`, and makes it the control API's, with the result that `Change` would have. If
  // only endpoints change, they are pushed to the workers and the rest of the config is not read.
  absl::StatusOr<Outcome> ReplaceControlLayer(const v1::Config& layer, const Terms& terms,
                                              const rpc::Author& author);

  InForce in_force() const;

  // Why the config file is not the one in force; empty if it is.
  std::string file_error() const;
  void set_file_error(std::string error);

 private:
  absl::Status CheckVersion(const Terms& terms) const;
  absl::StatusOr<Outcome> PushEndpoints(const v1::Config& layer, config::EndpointEdits edits,
                                        const Terms& terms, const rpc::Author& author);
  absl::Status CheckRestart(config::Layers before, config::Layers after) const;

  server::Server& server_;

  // Held for a whole change, which may wait on a name look-up. Readers never take it.
  std::mutex change_mutex_;

  mutable std::mutex mutex_;
  InForce current_;                   // Written under both mutexes, so either lets one read it.
  bool upstreams_are_stale_ = false;  // Those of `current_.merged`, since endpoints were pushed.
  config::EndpointEditFinder edit_finder_{current_.layers};
  std::string file_error_;
};

}  // namespace outrider::sidecar
