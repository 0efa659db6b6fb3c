#include "control/remote/exec_plugin.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "proxy/event/fd.h"

namespace outrider::remote {
namespace {

constexpr int kExitCheckMilliseconds = 10;

template <typename... Parts>
absl::Status PluginFailure(const ExecPlugin& plugin, const Parts&... parts) {
  return absl::UnauthenticatedError(
      absl::StrCat("the kubeconfig's exec plugin ", plugin.command, " ", parts...));
}

std::vector<std::string> PluginEnvironment(const ExecPlugin& plugin, bool is_interactive) {
  kube::Json info = {{"apiVersion", plugin.api_version},
                     {"kind", "ExecCredential"},
                     {"spec", {{"interactive", is_interactive}}}};
  if (!plugin.cluster.is_null()) info["spec"]["cluster"] = plugin.cluster;
  std::map<std::string, std::string> variables = plugin.environment;
  variables["KUBERNETES_EXEC_INFO"] = kube::FormatJson(info);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> inherited =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    variables.insert(inherited);
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

absl::StatusOr<pid_t> SpawnPlugin(const ExecPlugin& plugin, const Fd& output) {
  const bool is_interactive =
      plugin.interactive != ExecPlugin::Interactive::kNever && isatty(STDIN_FILENO) != 0;
  if (plugin.interactive == ExecPlugin::Interactive::kAlways && !is_interactive) {
    return PluginFailure(plugin, "has interactiveMode Always, but standard input is no terminal");
  }
  std::vector<std::string> arguments = plugin.arguments;
  arguments.insert(arguments.begin(), plugin.command);
  std::vector<std::string> environment = PluginEnvironment(plugin, is_interactive);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  // Standard input may hold the file of `fleet apply -`.
  if (!is_interactive) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, plugin.command.c_str(), &actions, nullptr,
                   NullTerminated(arguments).data(), NullTerminated(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  const std::string hint = absl::StrJoin(
      absl::StrSplit(plugin.install_hint, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " ");
  return PluginFailure(plugin, "cannot be run: ", std::generic_category().message(error),
                       hint.empty() ? "" : "; ", hint);
}

// It ends with the process and not with the pipe, which a browser that it started may keep open.
absl::StatusOr<std::string> AwaitOutput(const ExecPlugin& plugin, pid_t pid, Fd pipe,
                                        std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::string output;
  int status = 0;
  bool has_ended = false;
  while (output.size() <= kMaxPluginOutput && std::chrono::steady_clock::now() < deadline) {
    has_ended = has_ended || waitpid(pid, &status, WNOHANG) != 0;
    pollfd entry = {.fd = pipe.get(), .events = POLLIN};
    if (poll(&entry, 1, has_ended ? 0 : kExitCheckMilliseconds) > 0) {
      std::array<char, 4096> block;
      // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it has been polled.
      const ssize_t count = read(pipe.get(), block.data(), block.size());
      if (count <= 0) pipe.Close();
      output.append(block.data(), std::max<ssize_t>(count, 0));
    } else if (has_ended) {
      if (status == 0) return output;
      return WIFEXITED(status) ? PluginFailure(plugin, "exited with ", WEXITSTATUS(status))
                               : PluginFailure(plugin, "was ended by signal ", WTERMSIG(status));
    }
  }
  if (!has_ended) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }
  return output.size() > kMaxPluginOutput
             ? PluginFailure(plugin, "printed more than ", kMaxPluginOutput >> 20, " MiB")
             : PluginFailure(plugin, "did not end in ", patience.count(), "s");
}

absl::StatusOr<IssuedCredentials> ReadIssued(const ExecPlugin& plugin, const std::string& output) {
  const kube::Json json = kube::ParseJson(output).value_or(kube::Json());
  if (kube::TextAt(json, {"kind"}) != "ExecCredential" ||
      kube::TextAt(json, {"apiVersion"}) != plugin.api_version) {
    return PluginFailure(plugin, "did not print an ExecCredential of ", plugin.api_version);
  }
  const kube::Json& status = kube::FieldAt(json, {"status"});
  IssuedCredentials issued = {{.token = kube::TextAt(status, {"token"}),
                               .certificate = kube::TextAt(status, {"clientCertificateData"}),
                               .key = kube::TextAt(status, {"clientKeyData"})}};
  const auto& [token, certificate, key] = issued.credentials;
  if (certificate.empty() != key.empty() || (token.empty() && key.empty())) {
    return PluginFailure(plugin, "gave neither a token nor a certificate with its key");
  }
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return PluginFailure(plugin, "gave a token that is not one line of ASCII with no spaces");
  }
  const std::string& expiry = kube::TextAt(status, {"expirationTimestamp"});
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &issued.expiry, nullptr)) {
    return PluginFailure(plugin, "gave an expirationTimestamp that is not an RFC 3339 time");
  }
  return issued;
}

}  // namespace

absl::StatusOr<IssuedCredentials> RunPlugin(const ExecPlugin& plugin,
                                            std::chrono::seconds patience) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return PluginFailure(plugin, "cannot be run: ", std::generic_category().message(errno));
  }
  Fd reading(ends[0]);
  const absl::StatusOr<pid_t> pid = SpawnPlugin(plugin, Fd(ends[1]));
  if (!pid.ok()) return pid.status();
  const absl::StatusOr<std::string> output =
      AwaitOutput(plugin, *pid, std::move(reading), patience);
  if (!output.ok()) return output.status();
  return ReadIssued(plugin, *output);
}

}  // namespace outrider::remote
