#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "api/config.pb.h"
#include "control/config/document.h"

namespace outrider {

// The bytes of a file that configures the proxy, which are at most kMaxDocumentBytes. `-` is
// standard input.
absl::StatusOr<std::string> ReadBoundedFile(const std::string& path);

// One layer of config, read from YAML or JSON.
class ConfigFile {
 public:
  // The result has passed ValidateLayer. Errors begin with "PATH:LINE:COLUMN: ".
  static absl::StatusOr<ConfigFile> Parse(const std::string& path, absl::string_view text);
  static absl::StatusOr<ConfigFile> Load(const std::string& path);

  const v1::Config& config() const { return config_; }

  // Puts "PATH:LINE:COLUMN: " before an error about a value that this file holds. Any other status
  // comes back as it is.
  absl::Status Locate(const absl::Status& status) const;

 private:
  std::string name_;
  v1::Config config_;
  std::map<std::string, Position> positions_;  // By path.
};

}  // namespace outrider
