#include "proxy/http/head.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "proxy/buffer/block_pool.h"

namespace outrider {
namespace {

constexpr size_t kMinCapacity = 1024;

// The free list keeps this many heads, of at most this size.
constexpr size_t kMaxKept = 512;
constexpr size_t kMaxKeptCapacity = size_t{8} << 10;

std::vector<std::unique_ptr<Head>>& FreeHeads() {
  static thread_local std::vector<std::unique_ptr<Head>> heads;
  return heads;
}

// A few bytes of HPACK can make a large head, so those count as buffered bytes.
int64_t CountedSize(size_t capacity) {
  return capacity > kMaxKeptCapacity ? static_cast<int64_t>(capacity) : 0;
}

}  // namespace

void HeadRecycler::operator()(Head* head) const {
  std::unique_ptr<Head> owned(head);
  if (head->capacity_ > kMaxKeptCapacity) {
    return BlockPool::Local().CountHeld(-CountedSize(head->capacity_));
  }
  if (FreeHeads().size() == kMaxKept) return;
  head->control_ = {};
  head->size_ = 0;
  head->present_ = 0;
  head->fields_.clear();
  FreeHeads().push_back(std::move(owned));
}

HeadPtr Head::New() {
  std::vector<std::unique_ptr<Head>>& heads = FreeHeads();
  if (heads.empty()) {
    HeadPtr head(new Head);
    head->Grow(0);
    return head;
  }
  HeadPtr head(heads.back().release());
  heads.pop_back();
  return head;
}

void Head::ReleaseFree() { FreeHeads().clear(); }

HeadPtr Head::CopyFields() const {
  HeadPtr copy = New();
  for (Field field : fields_) {
    field.name = copy->Store(View(field.name));
    field.value = copy->Store(View(field.value));
    copy->Add(field);
  }
  return copy;
}

bool Head::ExpectsContinue() const {
  return Has(FieldId::kExpect) && control_.version != HttpVersion::k10 &&
         ListContains(Value(FieldId::kExpect), "100-continue");
}

std::string_view Head::Value(FieldId id) const {
  if (!Has(id)) return {};
  return View(std::ranges::find(fields_, id, &Field::id)->value);
}

void Head::Add(std::string_view name, std::string_view value) {
  Add({Store(name), Store(value), IdentifyField(name)});
}

void Head::Join(FieldId id, std::string_view separator, std::string_view extra) {
  if (!Has(id)) return;
  const uint32_t start = size_;
  for (const Field& field : fields_) {
    if (field.id != id || field.value.size == 0) continue;
    if (size_ > start) Store(separator);
    Store(field.value);
  }
  if (size_ > start && !extra.empty()) Store(separator);
  Store(extra);
  const auto first = std::ranges::find(fields_, id, &Field::id);
  first->value = {start, size_ - start};
  const auto same = [id](const Field& field) { return field.id == id; };
  fields_.erase(std::remove_if(first + 1, fields_.end(), same), fields_.end());
}

void Head::Remove(FieldId id) {
  if (Has(id)) RemoveIf([id](const Field& field) { return field.id == id; });
}

Head::Span Head::Store(Span bytes) {
  if (size_ + bytes.size > capacity_) Grow(bytes.size);
  return Store(View(bytes));
}

void Head::Grow(size_t extra) {
  const int64_t counted = CountedSize(capacity_);
  capacity_ = static_cast<uint32_t>(std::bit_ceil(std::max(size_ + extra, kMinCapacity)));
  BlockPool::Local().CountHeld(CountedSize(capacity_) - counted);
  auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
  if (size_ > 0) std::memcpy(larger.get(), buffer_.get(), size_);
  buffer_ = std::move(larger);
}

}  // namespace outrider
