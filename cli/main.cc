#include <openssl/crypto.h>

#include "cli/command.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  // gRPC's threads may still be using OpenSSL while the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const auto define = [](outrider::Command& root) {
    for (const auto add : outrider::kCommands) add(root);
  };
  return outrider::Command::Main(
      "outrider", "A sidecar proxy for HTTP/1, HTTP/2, gRPC and WebSocket.", define, argc, argv);
}
