#include "proxy/http2/hpack/decoder.h"

#include <algorithm>

#include "proxy/http2/hpack/huffman.h"

namespace outrider::hpack {
namespace {

// Two bytes can make a new entry from an old one's name, however long. That is the one instruction
// whose work its own size does not bound, so a block has an allowance: only names of over 128
// bytes, copied again and again, can use it up (§7.4).
constexpr size_t kBaseNameAllowance = size_t{16} << 10;
constexpr size_t kNameAllowancePerByte = 64;

constexpr char kTruncated[] = "field block ends inside an instruction";

}  // namespace

Decoder::Input::Input(std::string_view block)
    : next(reinterpret_cast<const uint8_t*>(block.data())),
      end(next + block.size()),
      name_allowance(kBaseNameAllowance + (kNameAllowancePerByte * block.size())) {
  if (const size_t room = HuffmanDecodingRoom(block.size()); room > small_scratch.size()) {
    large_scratch = std::make_unique_for_overwrite<char[]>(room);
  }
  scratch = large_scratch != nullptr ? large_scratch.get() : small_scratch.data();
}

void Decoder::SetMaxTableSize(uint32_t size) {
  limit_ = size;
  lowest_limit_ = std::min(lowest_limit_, size);
}

// §4.2: the encoder must follow the lowest limit that it has been given, if only for a moment.
bool Decoder::ReadSizeUpdates(Input& input) {
  uint32_t lowest = table_.max_size();
  while (input.next != input.end && kSizeUpdate.Starts(*input.next)) {
    uint32_t size = 0;
    if (!ReadInteger(input, kSizeUpdate, size)) return false;
    if (size > limit_) return Fail("table size update exceeds SETTINGS_HEADER_TABLE_SIZE");
    table_.SetMaxSize(size);
    lowest = std::min(lowest, size);
  }
  if (lowest > lowest_limit_) {
    return Fail("no table size update after SETTINGS_HEADER_TABLE_SIZE was lowered");
  }
  lowest_limit_ = limit_;
  return true;
}

bool Decoder::ReadField(Input& input, Field& field) {
  input.instruction = input.next;
  const uint8_t first = *input.next;
  if (kIndexed.Starts(first)) {
    uint32_t index = 0;
    return ReadInteger(input, kIndexed, index) && LookUp(index, field);
  }
  if (kLiteralWithIndexing.Starts(first)) {
    if (!ReadLiteral(input, kLiteralWithIndexing, field)) return false;
    if (field.name.size() > input.name_allowance) return Fail("a long name is indexed too often");
    input.name_allowance -= field.name.size();
    field = table_.Add(field);
    return true;
  }
  if (kSizeUpdate.Starts(first)) return Fail("table size update after a field");
  never_indexed_ = kLiteralNeverIndexed.Starts(first);
  return ReadLiteral(input, kLiteral, field);
}

bool Decoder::ReadLiteral(Input& input, Prefix prefix, Field& field) {
  char* scratch = input.scratch;
  uint32_t name_index = 0;
  return ReadInteger(input, prefix, name_index) &&
         (name_index == 0 ? ReadString(input, scratch, field.name) : LookUp(name_index, field)) &&
         ReadString(input, scratch, field.value);
}

bool Decoder::ReadInteger(Input& input, Prefix prefix, uint32_t& value) {
  value = *input.next++ & prefix.mask;
  if (value < prefix.mask) return true;
  uint64_t sum = value;
  for (int shift = 0; shift < 32; shift += 7) {
    if (input.next == input.end) return Fail(kTruncated);
    const uint8_t byte = *input.next++;
    sum += uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80 && sum <= UINT32_MAX) {
      value = static_cast<uint32_t>(sum);
      return true;
    }
  }
  return Fail("integer exceeds 32 bits");
}

bool Decoder::ReadString(Input& input, char*& scratch, std::string_view& text) {
  if (input.next == input.end) return Fail(kTruncated);
  const bool huffman = kHuffmanString.Starts(*input.next);
  uint32_t size = 0;
  if (!ReadInteger(input, kPlainString, size)) return false;
  if (size > static_cast<size_t>(input.end - input.next)) return Fail(kTruncated);
  text = {reinterpret_cast<const char*>(input.next), size};
  input.next += size;
  if (!huffman) return true;
  char* const end = HuffmanDecode(text, scratch);
  if (end == nullptr) return Fail("Huffman string holds EOS or is wrongly padded");
  text = {scratch, end};
  scratch = end;
  return true;
}

bool Decoder::LookUp(uint32_t index, Field& field) {
  if (!Holds(index)) return Fail("index names no table entry");
  field = At(index);
  return true;
}

bool Decoder::Fail(const char* error) {
  error_ = error;
  return false;
}

bool Decoder::truncated() const { return error_ == kTruncated; }

}  // namespace outrider::hpack
