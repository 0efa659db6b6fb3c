#include "cli/command.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  const auto define = [](outrider::Command& root) {
    for (const auto add : outrider::kCommands) add(root);
  };
  return outrider::Command::Main(
      "outrider", "A sidecar proxy for HTTP/1, HTTP/2, gRPC and WebSocket.", define, argc, argv);
}
