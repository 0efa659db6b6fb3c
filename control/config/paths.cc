#include "control/config/paths.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace outrider::config {

bool IsName(absl::string_view text) {
  const auto legal = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !text.empty() && text.size() <= kMaxNameLength && absl::ascii_isalnum(text.front()) &&
         std::ranges::all_of(text, legal);
}

bool IsNamed(const google::protobuf::Descriptor* type) {
  return type != nullptr && type->FindFieldByName("name") != nullptr &&
         type->FindFieldByName("remove") != nullptr;
}

std::string NameOf(const google::protobuf::Message& entry) {
  const google::protobuf::Descriptor* type = entry.GetDescriptor();
  return IsNamed(type) ? entry.GetReflection()->GetString(entry, type->FindFieldByName("name"))
                       : "";
}

std::string FieldPath(absl::string_view parent, absl::string_view field) {
  return absl::StrCat(parent, parent.empty() ? "" : ".", field);
}

std::string EntryPath(absl::string_view list, int index, absl::string_view name) {
  return IsName(name) ? FieldPath(list, name) : absl::StrCat(list, "[", index, "]");
}

}  // namespace outrider::config
