// The config file: it is refused with one printable line that says where, or it is a config that
// reads back the same from the YAML that we write for it.

#include <string>

#include "control/config/config_file.h"
#include "control/config/layers.h"
#include "control/config/settings.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

constexpr char kPath[] = "f.yaml";
constexpr size_t kMaxErrorSize = 2000;

void CheckError(const absl::Status& status) {
  const std::string message(status.message());
  std::string printable = message.substr(0, kMaxErrorSize);
  std::erase_if(printable, [](unsigned char c) { return c < ' ' || c == 0x7f; });
  RequireSame(message, printable, "an error is one short line with no control character");
}

absl::StatusOr<v1::Config> Read(std::string_view text) {
  const absl::StatusOr<config::ConfigFile> file =
      config::ConfigFile::Parse(kPath, {text.data(), text.size()});
  if (!file.ok()) {
    Require(std::string(file.status().message()).starts_with(kPath), "an error names the file");
    return file.status();
  }
  absl::StatusOr<v1::Config> merged = config::Layers{.file = file->config()}.Resolve();
  if (!merged.ok()) return file->Locate(merged.status());
  return merged;
}

}  // namespace

void Check(std::string_view input) {
  const absl::StatusOr<v1::Config> config = Read(input);
  if (!config.ok()) return CheckError(config.status());
  Require(config::ToProxyConfig(*config, 1).listeners.size() ==
              static_cast<size_t>(config->listeners_size()),
          "the server is given every listener");
  const absl::StatusOr<v1::Config> again = Read(config::ToYaml(*config));
  RequireSame(again.ok() ? again->DebugString() : again.status().ToString(), config->DebugString(),
              "our YAML reads back as the same config");
}

}  // namespace outrider::fuzz
