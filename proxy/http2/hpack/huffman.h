// The Huffman code of RFC 7541 §5.2 and Appendix B.
#pragma once

#include <cstddef>
#include <string_view>

namespace outrider::hpack {

size_t HuffmanSize(std::string_view text);

// Writes `HuffmanSize(text)` bytes, and returns their end.
char* HuffmanEncode(std::string_view text, char* out);

// The shortest code has five bits, and decoding may write one byte past its result.
constexpr size_t HuffmanDecodingRoom(size_t encoded_size) { return (encoded_size * 8 / 5) + 1; }

// Returns the end of the text, or null if `encoded` holds EOS or is wrongly padded.
char* HuffmanDecode(std::string_view encoded, char* out);

}  // namespace outrider::hpack
