// Reads a config from a file, and reports each fault with its line and column.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "api/config.pb.h"
#include "control/config/document.h"
#include "control/yaml/node.h"

namespace outrider::config {

// `status` with "LINE:COLUMN: " before its message, unless it is OK.
absl::Status At(const yaml::Node& node, const absl::Status& status);

// An error unless `node`, the value at `path`, is of that kind.
absl::Status Expect(yaml::Kind kind, const yaml::Node& node, absl::string_view path);

// The field that `key` names in snake_case or camelCase. Null if there is none.
const google::protobuf::FieldDescriptor* FindField(const google::protobuf::Descriptor& type,
                                                   const std::string& key);

// What an error calls the file at `path`.
std::string ShownName(const std::string& path);

// The bytes of a file, which are at most `limit`. `-` is standard input.
absl::StatusOr<std::string> ReadBoundedFile(const std::string& path,
                                            size_t limit = kMaxDocumentBytes);

// One layer of config, read from YAML or JSON.
class ConfigFile {
 public:
  // The result has passed ValidateLayer. Errors begin with "PATH:LINE:COLUMN: ".
  static absl::StatusOr<ConfigFile> Parse(const std::string& path, absl::string_view text);
  static absl::StatusOr<ConfigFile> Read(const std::string& path, const yaml::Node& root);
  static absl::StatusOr<ConfigFile> Load(const std::string& path);

  const v1::Config& config() const { return config_; }

  // Puts "PATH:LINE:COLUMN: " before an error about a value that this file holds. Any other status
  // comes back as it is.
  absl::Status Locate(const absl::Status& status) const;

 private:
  std::string name_;
  v1::Config config_;
  std::map<std::string, yaml::Position> positions_;  // By path.
};

}  // namespace outrider::config
