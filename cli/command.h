#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace CLI {
class App;
}  // namespace CLI

namespace outrider {

// A command, to which its flags, its arguments and its subcommands are added. It wraps CLI11, so
// that only one file pays for compiling that. Values are written when the line is parsed, so keep
// them in something that the action owns.
class Command {
 public:
  // InvalidArgument is bad usage or config, and exits with 2. Any other error exits with 1.
  using Action = std::function<absl::Status()>;

  enum class Need : bool { kOptional, kRequired };

  // Lets `define` build the root command, then runs the action that `argv` chooses, reports its
  // error, and returns the exit status. A command with no action prints its help.
  static int Main(const char* name, const char* description,
                  absl::FunctionRef<void(Command&)> define, int argc, const char* const* argv);

  // A subcommand also takes its parent's flags.
  Command AddCommand(const char* name, const char* description, Action action = nullptr);

  // `usage` is like "--listen ADDR". The value may not be empty. Into a vector, the flag repeats.
  void AddFlag(const std::string& usage, const std::string& help, std::string& value);
  void AddFlag(const std::string& usage, const std::string& help, std::vector<std::string>& values);

  // A flag without a value.
  void AddSwitch(const char* name, const char* help, bool& value);

  void AddArgument(const char* name, const char* help, std::string& value, Need need);

  // One or more.
  void AddArguments(const char* name, const char* help, std::vector<std::string>& values);

 private:
  using Actions = std::map<const CLI::App*, Action>;

  Command(CLI::App& app, Actions& actions) : app_(app), actions_(actions) {}

  CLI::App& app_;
  Actions& actions_;
};

}  // namespace outrider
