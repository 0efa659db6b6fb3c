#include "control/cni/network_configs.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "control/cni/plugin.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "control/kube/json.h"
#include "control/process/replace_file.h"

namespace outrider::cni {
namespace {

namespace fs = std::filesystem;
using kube::Json;

constexpr size_t kMaxConfigBytes = 1 << 20;

// In place of a file's own extension.
constexpr char kStandInSuffix[] = ".0-outrider.conflist";

bool IsStandIn(const fs::path& file) { return file.native().ends_with(kStandInSuffix); }

bool IsOurEntry(const Json& plugin) { return kube::TextAt(plugin, {"type"}) == kPluginName; }

bool HasEntry(const Json& network) {
  return std::ranges::any_of(kube::ArrayAt(network, {"plugins"}), IsOurEntry);
}

// As containerd finds them.
absl::StatusOr<std::vector<fs::path>> ConfigsIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    const fs::path extension = each->path().extension();
    std::error_code gone;
    if ((extension == ".conflist" || extension == ".conf" || extension == ".json") &&
        !each->is_directory(gone)) {
      files.push_back(each->path());
    }
  }
  if (error)
    return absl::UnavailableError("cannot read " + folder.native() + ": " + error.message());
  std::ranges::sort(files);
  return files;
}

absl::Status NoConfig(const fs::path& folder) {
  return absl::UnavailableError(
      folder.native() +
      " has no network config yet; if the node keeps them elsewhere, install with --cni-conf-dir");
}

absl::StatusOr<Json> ReadConfig(const fs::path& file) {
  const absl::StatusOr<std::string> text = config::ReadBoundedFile(file, kMaxConfigBytes);
  if (!text.ok()) return absl::UnavailableError(text.status().message());
  absl::StatusOr<Json> network = kube::ParseJson(*text);
  if (network.ok() && network->is_object()) return network;
  return absl::UnavailableError(file.native() + " is not a JSON object");
}

// `like` is the file whose permissions it gets, since a config may hold a secret.
absl::Status WriteConfig(const fs::path& file, const Json& network, const fs::path& like) {
  std::error_code error;
  const fs::perms mode = fs::status(like, error).permissions();
  const fs::path target = error ? file : fs::weakly_canonical(file, error);
  if (error)
    return absl::UnavailableError("cannot write " + file.native() + ": " + error.message());
  return process::ReplaceFile(target, network.dump(2) + "\n", static_cast<mode_t>(mode));
}

absl::Status DeleteConfig(const fs::path& file) {
  std::error_code error;
  fs::remove(file, error);
  return error ? absl::UnavailableError("cannot remove " + file.native() + ": " + error.message())
               : absl::OkStatus();
}

// The list that `file` should be, or be stood in for by.
absl::StatusOr<Json> ChainOf(const fs::path& file, bool is_list) {
  absl::StatusOr<Json> network = ReadConfig(file);
  if (!network.ok() || HasEntry(*network)) return network;
  const std::string version = kube::TextAt(*network, {"cniVersion"});
  if (!SupportsVersion(version)) {
    return absl::FailedPreconditionError(
        absl::StrCat(file.native(), " has cniVersion ", config::Quoted(version),
                     ", but the plugin needs one from 0.3.0 to 1.1.0"));
  }
  Json list = *network;
  if (!is_list) {
    list = {{"cniVersion", version},
            {"name", kube::TextAt(*network, {"name"})},
            {"plugins", Json::array({*network})}};
  }
  if (kube::ArrayAt(list, {"plugins"}).empty())
    return absl::UnavailableError(file.native() + " has no plugins");
  list["plugins"].push_back(
      {{"type", kPluginName}, {"capabilities", {{kAnnotationsCapability, true}}}});
  return list;
}

}  // namespace

absl::StatusOr<bool> AddEntry(const fs::path& folder) {
  const absl::StatusOr<std::vector<fs::path>> files = ConfigsIn(folder);
  if (!files.ok()) return files.status();
  const auto source = std::ranges::find_if_not(*files, IsStandIn);
  fs::path target = source == files->end() ? fs::path() : *source;
  const bool is_list = target.extension() == ".conflist";
  if (!is_list) target.replace_extension(kStandInSuffix);
  for (const fs::path& file : *files) {
    if (!IsStandIn(file) || file == target) continue;
    if (absl::Status status = DeleteConfig(file); !status.ok()) return status;
  }
  if (source == files->end()) return NoConfig(folder);
  const absl::StatusOr<Json> list = ChainOf(*source, is_list);
  if (!list.ok()) return list.status();
  if (const absl::StatusOr<Json> now = ReadConfig(target);
      now.ok() && (is_list ? HasEntry(*now) : *now == *list)) {
    return false;
  }
  if (absl::Status status = WriteConfig(target, *list, *source); !status.ok()) return status;
  return true;
}

absl::Status CheckEntry(const fs::path& folder) {
  const absl::StatusOr<std::vector<fs::path>> files = ConfigsIn(folder);
  if (!files.ok()) return files.status();
  if (files->empty()) return NoConfig(folder);
  const absl::StatusOr<Json> network = ReadConfig(files->front());
  if (!network.ok() || HasEntry(*network)) return network.status();
  return absl::UnavailableError(files->front().native() + " does not have the plugin");
}

absl::Status RemoveEntries(const fs::path& folder) {
  const absl::StatusOr<std::vector<fs::path>> files = ConfigsIn(folder);
  if (!files.ok()) return files.status();
  absl::Status status;
  for (const fs::path& file : *files) {
    if (IsStandIn(file)) {
      status.Update(DeleteConfig(file));
    } else if (absl::StatusOr<Json> network = ReadConfig(file);
               network.ok() && HasEntry(*network)) {
      std::erase_if((*network)["plugins"].get_ref<Json::array_t&>(), IsOurEntry);
      status.Update(WriteConfig(file, *network, file));
    }
  }
  return status;
}

}  // namespace outrider::cni
