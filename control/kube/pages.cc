#include "control/kube/pages.h"

#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace outrider::kube {

absl::StatusOr<std::string> ListPages(Api& api, const std::string& path,
                                      absl::FunctionRef<void(const Json&)> on_item,
                                      const std::stop_token& stop) {
  constexpr std::chrono::seconds kPageTimeout{60};
  std::string next;
  while (true) {
    const absl::StatusOr<Json> page =
        api.Call({.target = WithQuery(path, absl::StrCat("limit=", kPageSize, "&continue=", next)),
                  .timeout = kPageTimeout,
                  .stop = stop});
    if (!page.ok()) return page.status();
    for (const Json& item : ArrayAt(*page, {"items"})) on_item(item);
    // The token is base64, so only these need escaping in a query.
    next = absl::StrReplaceAll(TextAt(*page, {"metadata", "continue"}),
                               {{"+", "%2B"}, {"/", "%2F"}, {"=", "%3D"}});
    if (next.empty()) return ResourceVersionOf(*page);
  }
}

std::string WithQuery(const std::string& path, const std::string& query) {
  return absl::StrCat(path, absl::StrContains(path, '?') ? "&" : "?", query);
}

}  // namespace outrider::kube
