#pragma once

#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "control/kube/api.h"

namespace outrider::kube {

inline constexpr int kPageSize = 100;

// Lists a collection a page at a time, and returns the list's `resourceVersion`. `path` may have a
// query.
absl::StatusOr<std::string> ListPages(Api& api, const std::string& path,
                                      absl::FunctionRef<void(const Json&)> on_item,
                                      const std::stop_token& stop = {});

// `path` with more of a query.
std::string WithQuery(const std::string& path, const std::string& query);

}  // namespace outrider::kube
