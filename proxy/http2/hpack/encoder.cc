#include "proxy/http2/hpack/encoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "proxy/http2/hpack/huffman.h"
#include "proxy/http2/hpack/static_table.h"

namespace outrider::hpack {
namespace {

// A cookie this short could be guessed by watching how well it compresses (§7.1.3).
constexpr size_t kGuessableCookieSize = 20;

template <typename Word>
uint64_t Load(const char* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

uint64_t Mix(uint64_t hash, uint64_t word) {
  return (std::rotl(hash, 32) ^ word) * 0x9e3779b97f4a7c15;
}

// Reads the start, middle and end, so that its cost does not grow with the text.
uint64_t Sample(uint64_t hash, std::string_view text) {
  const size_t size = text.size();
  const char* bytes = text.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  hash += size;
  if (size >= 8) {
    hash = Mix(hash, Load<uint64_t>(bytes) + std::rotl(Load<uint64_t>(bytes + (size / 2) - 4), 29));
    return Mix(hash, Load<uint64_t>(bytes + size - 8));
  }
  if (size >= 4) return Mix(hash, Load<uint32_t>(bytes) << 32 | Load<uint32_t>(bytes + size - 4));
  uint64_t word = 0;
  for (const uint8_t byte : text) word = word << 8 | byte;
  return Mix(hash, word);
}

// A collision costs a comparison or a wasted entry, never a wrong result.
uint32_t TagOf(Field field) { return Sample(Sample(0, field.name), field.value) >> 32; }

bool IsSecret(Field field) {
  if (field.name == "cookie" || field.name == "set-cookie") {
    return std::min(field.value.find(';'), field.value.size()) < kGuessableCookieSize;
  }
  return field.name == "authorization" || field.name == "proxy-authorization";
}

char* WriteInteger(Prefix prefix, size_t value, char* out) {
  *out++ = static_cast<char>(prefix.pattern | std::min<size_t>(value, prefix.mask));
  if (value < prefix.mask) return out;
  for (value -= prefix.mask; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

char* WritePlain(std::string_view text, char* out) {
  return std::ranges::copy(text, WriteInteger(kPlainString, text.size(), out)).out;
}

char* WriteShortest(std::string_view text, char* out) {
  const size_t size = HuffmanSize(text);
  if (size >= text.size()) return WritePlain(text, out);
  return HuffmanEncode(text, WriteInteger(kHuffmanString, size, out));
}

template <auto WriteString>
char* WriteLiteral(Prefix prefix, uint32_t name_index, Field field, char* out) {
  out = WriteInteger(prefix, name_index, out);
  if (name_index == 0) out = WriteString(field.name, out);
  return WriteString(field.value, out);
}

}  // namespace

void Encoder::SetPeerMaxTableSize(uint32_t size) {
  limit_ = std::min(size, DynamicTable::kInitialMaxSize);
  lowest_limit_ = std::min(lowest_limit_, limit_);
}

// §4.2: the lowest limit since the previous block, and then the one in force.
char* Encoder::BeginBlock(char* out) {
  for (const uint32_t size : {std::min(lowest_limit_, table_.max_size()), limit_}) {
    if (size == table_.max_size()) continue;
    table_.SetMaxSize(size);
    out = WriteInteger(kSizeUpdate, size, out);
  }
  lowest_limit_ = limit_;
  return out;
}

char* Encoder::Encode(std::string_view name, std::string_view value, char* out) {
  const Field field = {name, value};
  if (expected_ < table_.count() && table_[expected_] == field) {
    return WriteInteger(kIndexed, kFirstDynamicIndex + expected_--, out);
  }
  return EncodeUnexpected(field, out);
}

char* Encoder::EncodeUnexpected(Field field, char* out) {
  // The static table is the likelier place for a pseudo-field, and the dynamic one for the rest.
  const bool pseudo = field.name.starts_with(':');
  StaticMatch match = pseudo ? FindStatic(field) : StaticMatch();
  if (match.has_value) return WriteInteger(kIndexed, match.index, out);
  const uint32_t tag = TagOf(field);
  if (const std::optional<size_t> position = table_.Find(field, tag)) {
    expected_ = *position - 1;
    return WriteInteger(kIndexed, kFirstDynamicIndex + *position, out);
  }
  if (IsSecret(field)) return EncodeNeverIndexed(field.name, field.value, out);
  if (!pseudo) match = FindStatic(field);
  if (match.has_value) return WriteInteger(kIndexed, match.index, out);

  // A field that took over half the table would push out more than it saves.
  if (DynamicTable::SizeOf(field) > table_.max_size() / 2 || !Recurs(tag)) {
    return WriteLiteral<WritePlain>(kLiteral, match.index, field, out);
  }
  table_.Add(field, tag);
  return WriteLiteral<WriteShortest>(kLiteralWithIndexing, match.index, field, out);
}

char* Encoder::EncodeNeverIndexed(std::string_view name, std::string_view value, char* out) {
  const Field field = {name, value};
  return WriteLiteral<WritePlain>(kLiteralNeverIndexed, FindStatic(field).index, field, out);
}

bool Encoder::Recurs(uint32_t tag) {
  const auto part = static_cast<uint16_t>(tag >> 16);
  // With no early exit, this becomes a few vector instructions.
  uint16_t matches = 0;
  for (const uint16_t recent : recent_) matches += recent == part ? 1 : 0;
  if (matches > 0) return true;
  recent_[oldest_recent_++ % recent_.size()] = part;
  return false;
}

}  // namespace outrider::hpack
