#include "proxy/http2/hpack/dynamic_table.h"

#include <algorithm>
#include <functional>

namespace outrider::hpack {

void DynamicTable::SetMaxSize(uint32_t max_size) {
  max_size_ = max_size;
  EvictDownTo(max_size);
}

Field DynamicTable::Add(Field field, uint32_t tag) {
  if (SizeOf(field) > max_size_) {
    EvictDownTo(0);  // §4.4
    return field;
  }
  // The name may be that of an entry about to be evicted (§4.4), so eviction comes last.
  const char* name = field.name.data();
  const bool own_name = !std::less()(name, bytes_.begin()) && std::less()(name, bytes_.end());
  const ptrdiff_t name_offset = own_name ? name - bytes_.begin() : 0;
  const size_t length = field.name.size() + field.value.size();
  char* out = bytes_.Extend(length);
  out = std::copy_n(own_name ? bytes_.begin() + name_offset : name, field.name.size(), out);
  std::ranges::copy(field.value, out);
  *entries_.Extend(1) = {.offset = added_,
                         .name_size = static_cast<uint32_t>(field.name.size()),
                         .value_size = static_cast<uint32_t>(field.value.size()),
                         .tag = tag};
  added_ += length;
  EvictDownTo(max_size_);
  return (*this)[0];
}

void DynamicTable::EvictDownTo(size_t limit) {
  while (size() > limit) {
    const Entry& oldest = *entries_.begin();
    bytes_.DropFront(oldest.name_size + oldest.value_size);
    entries_.DropFront(1);
  }
}

}  // namespace outrider::hpack
