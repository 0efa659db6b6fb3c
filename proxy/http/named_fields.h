// Reading fields that have no FieldId, by their names in any letter case.
#pragma once

#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "proxy/http/head.h"

namespace outrider {

// The first such field's value.
std::optional<std::string_view> ValueOf(const Head& head, std::string_view name);

// Calls `visit` with each element of a list, which may span several field lines.
void ForEachElement(const Head& head, std::string_view name,
                    absl::FunctionRef<void(std::string_view)> visit);

// The weight that a field like Accept-Encoding gives `choice`, by name or else by `*`. Zero if it
// refuses it or does not mention it (RFC 9110 §12.4.2).
float WeightOf(const Head& request, std::string_view name, std::string_view choice);

}  // namespace outrider
