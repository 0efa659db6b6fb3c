// A value in a config is called by its path: `listeners.web.routes.api.hosts[0]`, or for an option
// just its name. Settings and diffs show paths, and an error about a value begins with "PATH: ".
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace outrider::config {

inline constexpr size_t kMaxNameLength = 63;

// Whether a listener, route or upstream may be called this.
bool IsName(absl::string_view text);

// Whether entries of this type are known, merged and removed by name.
bool IsNamed(const google::protobuf::Descriptor* type);

// The `name` of such an entry, or nothing for any other.
std::string NameOf(const google::protobuf::Message& entry);

// `parent` is empty for a field of the Config itself.
std::string FieldPath(absl::string_view parent, absl::string_view field);

// By name where the entry has a legal one, and else by index.
std::string EntryPath(absl::string_view list, int index, absl::string_view name = "");

}  // namespace outrider::config
