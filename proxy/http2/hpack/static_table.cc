#include "proxy/http2/hpack/static_table.h"

#include <string_view>

namespace outrider::hpack {
namespace {

constexpr uint8_t Hash(std::string_view name) {
  return static_cast<uint8_t>(name.size() + (name.front() * size_t{10}) +
                              (name.back() * size_t{4}));
}

// The first index of each name, by its hash.
constexpr auto kIndexByHash = [] {
  std::array<uint8_t, 256> indices = {};
  for (uint8_t index = kFirstDynamicIndex - 1; index > 0; --index) {
    indices[Hash(kStaticTable[index].name)] = index;
  }
  return indices;
}();

constexpr bool HashIsPerfect() {
  for (uint32_t index = 1; index < kFirstDynamicIndex; ++index) {
    const std::string_view name = kStaticTable[index].name;
    if (kStaticTable[kIndexByHash[Hash(name)]].name != name) return false;
  }
  return true;
}
static_assert(HashIsPerfect());

}  // namespace

StaticMatch FindStatic(Field field) {
  if (field.name.empty()) return {};
  const uint32_t first = kIndexByHash[Hash(field.name)];
  if (kStaticTable[first].name != field.name) return {};
  uint32_t index = first;
  do {
    if (kStaticTable[index].value == field.value) return {.index = index, .has_value = true};
    ++index;
  } while (index < kFirstDynamicIndex && kStaticTable[index].name == field.name);
  return {.index = first};
}

}  // namespace outrider::hpack
