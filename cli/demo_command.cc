#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "cli/commands.h"
#include "cli/config_flags.h"
#include "cli/demo_application.h"
#include "cli/terminal.h"
#include "control/sidecar/serve.h"

namespace outrider {
namespace {

// $0 is the listener, $1 the admin endpoint, and $2 the start of a ctl command.
constexpr absl::string_view kSuggestions = R"(
Outrider is serving a sample application at http://$0. In another terminal, try:

  # What the application receives, by HTTP/1.1 and by HTTP/2
  curl http://$0/
  curl --http2-prior-knowledge http://$0/

  # Events pass as they are sent
  curl -N http://$0/events

  # For a WebSocket, open http://$0/echo in a browser

  # Large bodies make the read size grow
  curl -s http://$0/download | curl -T - http://$0/upload
  curl -s http://$1/metrics | grep ^outrider_read_buffer_resizes

  # Change an option while it runs
  $2 set http.forwarded_headers=off
  $2 status

  # Drain it, and have it serve again
  $2 drain --wait
  $2 resume

Press Ctrl-C to drain and stop.
)";

struct DemoFlags {
  std::string listen = "127.0.0.1:0";
  std::string admin = "127.0.0.1:0";
  std::string control = "127.0.0.1:0";
};

std::string ShellWord(const std::string& text) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-", c); };
  if (std::ranges::all_of(text, plain)) return text;
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

absl::Status RunDemo(const DemoFlags& flags) {
  process::BlockServeSignals();
  const absl::StatusOr<std::unique_ptr<admin::LocalServer>> application = StartDemoApplication();
  if (!application.ok()) return application.status();
  const ConfigFlags config = {.listen = flags.listen,
                              .upstreams = {"http://" + (*application)->address().ToString()}};
  absl::StatusOr<v1::Config> layer = config.ToLayer({});
  if (!layer.ok()) return layer.status();
  sidecar::ServeSettings settings = {.server = {.admin_address = flags.admin},
                                     .control = {.address = flags.control}};
  settings.layers.flags = *std::move(layer);
  return sidecar::Serve(
      settings, [](const server::ServerStatus& status, const std::string& control) {
        Print(absl::Substitute(kSuggestions, status.listeners.front().address, status.admin_address,
                               ShellWord(program_invocation_name) + " ctl --control " + control));
      });
}

}  // namespace

void AddDemoCommand(Command& root) {
  const auto flags = std::make_shared<DemoFlags>();
  Command demo = root.AddCommand("demo", "Run the proxy before a sample application",
                                 [flags] { return RunDemo(*flags); });
  demo.AddFlag("--listen ADDR", "The proxy (default: a free loopback port)", flags->listen);
  demo.AddFlag("--admin ADDR", "Metrics and probes (the same)", flags->admin);
  demo.AddFlag("--control ADDR", "gRPC control API (the same)", flags->control);
}

}  // namespace outrider
