// A config as text for people: value by value, as a difference, or as a file.
#pragma once

#include <string>
#include <vector>

#include "api/config.pb.h"
#include "api/control.pb.h"
#include "control/config/layers.h"

namespace outrider::config {

// Each value of `merged`, which `layers` resolve to, with the layer that gave it.
std::vector<v1::Setting> ListSettings(const v1::Config& merged, const Layers& layers);

// In order of name.
std::vector<v1::Change> ListChanges(const v1::Config& before, const v1::Config& after);

// YAML that reads back as `config`, which must have come from `Layers::Resolve`.
std::string ToYaml(const v1::Config& config);

}  // namespace outrider::config
