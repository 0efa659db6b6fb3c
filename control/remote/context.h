#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/kube/forward_proxy.h"
#include "control/kube/json.h"

namespace outrider::remote {

// A program that prints credentials, by the protocol client.authentication.k8s.io.
struct ExecPlugin {
  enum class Interactive : uint8_t { kNever, kIfAvailable, kAlways };

  std::string api_version;
  std::string command;
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  std::string install_hint;
  Interactive interactive = Interactive::kIfAvailable;
  kube::Json cluster;  // What it is told of the cluster. Null unless it asks.
};

// What shows an API server who calls. Any part may be empty.
struct Credentials {
  std::string token;
  std::string certificate;  // PEM, as is the key.
  std::string key;
};

// A cluster and a user of it: a kubeconfig's context, or a pod's own service account.
struct Context {
  std::string name;
  std::string its_namespace;

  std::string server;       // `https://HOST[:PORT][/PREFIX]`.
  std::string server_name;  // To verify in place of the host.
  std::string ca;           // PEM. Empty for the system's trust store.
  std::optional<kube::ForwardProxy> proxy;

  Credentials credentials;
  std::string token_file;            // Read at each use, in place of `credentials.token`.
  std::optional<ExecPlugin> plugin;  // Only if there are no other credentials.
};

}  // namespace outrider::remote
