#include "control/config/document.h"

#include "control/config/wording.h"

namespace outrider::config {

absl::StatusOr<yaml::Node> ParseDocument(absl::string_view text) {
  const absl::StatusOr<yaml::Node> stream =
      yaml::Node::ParseStream(text, {.purpose = yaml::Purpose::kDecode,
                                     .max_bytes = kMaxDocumentBytes,
                                     .max_nodes = kMaxDocumentNodes,
                                     .any_tag = false});
  if (!stream.ok()) return stream.status();
  const std::vector<yaml::Node>& roots = stream->children.all();
  if (roots.size() > 1) {
    return Invalid(roots[1].position.ToString(), ": a second document; the file must hold one");
  }
  if (roots.empty()) return Invalid("1:1: the file is empty; a config is at least \"version: 1\"");
  return roots.front();
}

absl::StatusOr<std::vector<yaml::Node>> ParseDocuments(absl::string_view text) {
  const absl::StatusOr<yaml::Node> stream =
      yaml::Node::ParseStream(text, {.purpose = yaml::Purpose::kDecode});
  if (!stream.ok()) return stream.status();
  return stream->children.Copy();
}

}  // namespace outrider::config
