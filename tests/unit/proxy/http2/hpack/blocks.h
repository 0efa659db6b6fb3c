// Whole field blocks, to and from lists of strings.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "proxy/http2/hpack/decoder.h"
#include "proxy/http2/hpack/encoder.h"

namespace outrider::hpack {

using Fields = std::vector<std::pair<std::string, std::string>>;

inline std::string FromHex(const std::string& hex) { return absl::HexStringToBytes(hex); }

inline Fields DecodeBlock(Decoder& decoder, std::string_view block) {
  // In memory of exactly its size, so that ASan sees a read past the end.
  const std::vector<char> exact(block.begin(), block.end());
  Fields fields;
  const auto add = [&](std::string_view name, std::string_view value) {
    fields.emplace_back(name, value);
  };
  EXPECT_TRUE(decoder.Decode({exact.data(), exact.size()}, add)) << decoder.error();
  return fields;
}

// Also holds the encoder to the sizes that it promises.
inline std::string EncodeBlock(Encoder& encoder, const Fields& fields) {
  std::vector<char> room(Encoder::kMaxPrefixSize);
  std::string block(room.data(), encoder.BeginBlock(room.data()));
  EXPECT_LE(block.size(), room.size());
  for (const auto& [name, value] : fields) {
    room = std::vector<char>(Encoder::MaxEncodedSize(name.size(), value.size()));
    char* end = encoder.Encode(name, value, room.data());
    EXPECT_LE(static_cast<size_t>(end - room.data()), room.size());
    block.append(room.data(), end);
  }
  return block;
}

}  // namespace outrider::hpack
