#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "control/kube/client.h"
#include "control/remote/context.h"
#include "control/remote/exec_plugin.h"
#include "control/rpc/token_file.h"

namespace outrider::remote {

// A context in use: its API server, and its credentials as they are now. Any thread may call.
class Login {
 public:
  // Runs the context's plugin, if it has one, and calls no server.
  static absl::StatusOr<std::shared_ptr<Login>> Create(Context context);

  // Reads the token file again, or runs the plugin again if what it gave has expired.
  absl::StatusOr<Credentials> CurrentCredentials();
  // Their token alone, which is empty if they have none.
  absl::StatusOr<std::string> CurrentToken();

  const Context& context() const { return context_; }
  kube::Client& api() { return *api_; }

 private:
  explicit Login(Context context);

  const Context context_;
  rpc::TokenSource read_token_;  // Null without a token file.
  std::mutex mutex_;             // Held while the plugin runs, so that it asks the user only once.
  std::optional<IssuedCredentials> issued_;
  std::unique_ptr<kube::Client> api_;
};

}  // namespace outrider::remote
