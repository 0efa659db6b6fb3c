#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "proxy/event/fd.h"

namespace outrider::cni {

// This program as a plugin in a node's folder of them. Each installer keeps a copy, with its
// libraries, in outrider-cni.d/ID/, and holds a lock on that for as long as it lives. The plugin is
// a link into one such copy. So two installers can overlap in an upgrade, with no moment between
// them.
class PluginFiles {
 public:
  explicit PluginFiles(std::filesystem::path folder);

  // Waits until no other installer is at work on the node, and keeps it so while the result lives.
  // Hold it around the other methods.
  absl::StatusOr<Fd> TakeTurn() const;

  // Makes this one's copy whole, links to it unless the link leads to another live installer's, and
  // removes the copies of dead ones. Returns whether the link was made.
  absl::StatusOr<bool> Install();

  // Fails, with the cause, unless the link leads to a program.
  absl::Status Check() const;

  // Fails if the folder has no other plugin, and so cannot be the one that the runtime looks in.
  absl::Status CheckNeighbours() const;

  // Lets go of this one's copy. Returns whether no other installer is left.
  bool Leave();

  absl::Status RemoveAll() const;

 private:
  absl::Status CompleteCopy();

  const std::filesystem::path folder_;
  const std::filesystem::path link_;
  const std::filesystem::path copies_;
  const std::filesystem::path own_;
  Fd lock_;  // On `own_`.
};

}  // namespace outrider::cni
