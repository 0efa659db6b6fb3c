#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proxy/http2/hpack/dynamic_table.h"

namespace outrider::hpack {

// Encodes the field blocks that one connection sends (RFC 7541). Blocks must be sent in the order
// of their encoding, and none may be left out.
//
// A field is indexed the second time that it comes. So ids, tags and the like never enter the
// table, whatever their names, and a connection that has sent one block holds no table at all.
// Only what enters the table is Huffman-coded, since that cost is paid once.
class Encoder {
 public:
  // The most that `BeginBlock` writes.
  static constexpr size_t kMaxPrefixSize = 6;

  // The most that one field takes: a byte, two lengths and two strings.
  static constexpr size_t MaxEncodedSize(size_t name_size, size_t value_size) {
    return 1 + 6 + 6 + name_size + value_size;
  }

  // The peer's SETTINGS_HEADER_TABLE_SIZE. No more than 4096 bytes of it are used.
  void SetPeerMaxTableSize(uint32_t size);

  // Each of these writes at `out` and returns the new end. Names must be in lower case.
  [[nodiscard]] char* BeginBlock(char* out);
  [[nodiscard]] char* Encode(std::string_view name, std::string_view value, char* out);

  // For a field that arrived as never indexed (§6.2.3). `Encode` does the same for credentials.
  [[nodiscard]] static char* EncodeNeverIndexed(std::string_view name, std::string_view value,
                                                char* out);

 private:
  char* EncodeUnexpected(Field field, char* out);

  // Whether a field with this tag came lately. If not, it has now.
  bool Recurs(uint32_t tag);

  DynamicTable table_;
  uint32_t limit_ = DynamicTable::kInitialMaxSize;
  uint32_t lowest_limit_ = limit_;  // Since the previous block.

  // Fields mostly come again in the order in which they were indexed, so the next is looked for
  // first at this position.
  uint32_t expected_ = 0;

  // Part of the tag of each of the latest fields that were sent as literals.
  std::array<uint16_t, 64> recent_ = {};
  uint8_t oldest_recent_ = 0;
};

}  // namespace outrider::hpack
