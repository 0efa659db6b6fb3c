// Between the API server's JSON and the tree that manifests and kubeconfigs are read into.
#pragma once

#include "control/kube/json.h"
#include "control/yaml/node.h"

namespace outrider::kube {

yaml::Node ToNode(const Json& json);
Json ToJson(const yaml::Node& node);

}  // namespace outrider::kube
