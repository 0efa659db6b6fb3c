#include "control/kube/tree.h"

namespace outrider::kube {

yaml::Node ToNode(const Json& json) {
  yaml::Node node;
  if (json.is_structured()) {
    node.kind = json.is_array() ? yaml::Kind::kList : yaml::Kind::kMapping;
    node.children.all().reserve(json.size());
    for (auto each = json.begin(); each != json.end(); ++each) {
      yaml::Node& child = node.children.all().emplace_back(ToNode(*each));
      if (json.is_object()) child.key = each.key();
    }
  } else if (!json.is_null()) {
    node = yaml::Node::String(json.is_string() ? TextAt(json, {}) : FormatJson(json));
    node.typed = !json.is_string();
  }
  return node;
}

// The YAML emitter's JSON notation would not do: it has escapes that JSON lacks.
Json ToJson(const yaml::Node& node) {
  if (node.is_null()) return nullptr;
  if (node.kind == yaml::Kind::kScalar) {
    if (!node.typed) return node.text;
    if (node.is_true() || node.is_false()) return node.is_true();
    return ParseJson(node.text).value_or(Json(node.text));
  }
  Json json = node.kind == yaml::Kind::kList ? Json::array() : Json::object();
  for (const yaml::Node& child : node.children) {
    (json.is_array() ? json.emplace_back() : json[child.key]) = ToJson(child);
  }
  return json;
}

}  // namespace outrider::kube
