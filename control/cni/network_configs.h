// The plugin's entry in a node's folder of network configs, whose files belong to other programs.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace outrider::cni {

// Makes the plugin the last of the config that the runtime uses, which is the first by name, unless
// that has it. A file of one plugin can have no chain, so a list that sorts just before it is kept
// in step with it. Returns whether anything was written.
absl::StatusOr<bool> AddEntry(const std::filesystem::path& folder);

// Fails, with the cause, unless the config in use has the plugin.
absl::Status CheckEntry(const std::filesystem::path& folder);

// Takes it out of every file.
absl::Status RemoveEntries(const std::filesystem::path& folder);

}  // namespace outrider::cni
