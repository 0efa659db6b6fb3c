// HPACK against nghttp2's: both decoders make the same of any blocks, and nghttp2 reads back what
// our encoder makes of their fields.
//
// The input is a row of blocks, each behind its length in one byte. A length of 255 stands for a
// new SETTINGS_HEADER_TABLE_SIZE, 32 times the next byte.
#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/http2/hpack/decoder.h"
#include "proxy/http2/hpack/encoder.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

constexpr size_t kNewTableSize = 255;

struct Field {
  std::string name;
  std::string value;
  bool never_indexed;

  bool operator==(const Field&) const = default;
};
using Fields = std::vector<Field>;

class Inflater {
 public:
  Inflater() { nghttp2_hd_inflate_new(&inflater_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { nghttp2_hd_inflate_del(inflater_); }

  void SetMaxTableSize(size_t size) { nghttp2_hd_inflate_change_table_size(inflater_, size); }
  size_t table_size() const { return nghttp2_hd_inflate_get_dynamic_table_size(inflater_); }

  std::optional<Fields> Decode(std::string_view block) {
    Fields fields;
    for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
      nghttp2_nv nv;
      const ssize_t taken = nghttp2_hd_inflate_hd2(
          inflater_, &nv, &flags, reinterpret_cast<const uint8_t*>(block.data()), block.size(), 1);
      if (taken < 0) return std::nullopt;
      block.remove_prefix(taken);
      if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
      fields.push_back({{reinterpret_cast<char*>(nv.name), nv.namelen},
                        {reinterpret_cast<char*>(nv.value), nv.valuelen},
                        (nv.flags & NGHTTP2_NV_FLAG_NO_INDEX) != 0});
    }
    nghttp2_hd_inflate_end_headers(inflater_);
    return fields;
  }

 private:
  nghttp2_hd_inflater* inflater_ = nullptr;
};

// In parts, as CONTINUATION frames bring it.
std::optional<Fields> Decode(hpack::Decoder& decoder, std::string_view block) {
  Fields fields;
  const auto keep = [&](std::string_view name, std::string_view value) {
    fields.push_back({std::string(name), std::string(value), decoder.never_indexed()});
  };
  const std::vector<std::string_view> pieces = Pieces(block);
  std::vector<char> rest;
  for (size_t i = 0; i < pieces.size(); ++i) {
    rest.insert(rest.end(), pieces[i].begin(), pieces[i].end());
    rest.shrink_to_fit();  // So that ASan sees a read past the end.
    if (i + 1 == pieces.size()) break;
    const std::optional<size_t> done = decoder.DecodePart({rest.data(), rest.size()}, keep);
    if (!done) return std::nullopt;
    rest.erase(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(*done));
  }
  if (!decoder.Decode({rest.data(), rest.size()}, keep)) return std::nullopt;
  return fields;
}

std::string Encode(hpack::Encoder& encoder, const Fields& fields) {
  std::vector<char> prefix(hpack::Encoder::kMaxPrefixSize);
  std::string block(prefix.data(), encoder.BeginBlock(prefix.data()));
  for (const auto& [name, value, never_indexed] : fields) {
    std::vector<char> room(hpack::Encoder::MaxEncodedSize(name.size(), value.size()));
    block.append(room.data(), never_indexed
                                  ? hpack::Encoder::EncodeNeverIndexed(name, value, room.data())
                                  : encoder.Encode(name, value, room.data()));
  }
  return block;
}

void CheckPassedOn(const Fields& sent, const std::optional<Fields>& read) {
  Require(read && read->size() == sent.size(), "nghttp2 reads every field that we encode");
  for (size_t i = 0; i < sent.size(); ++i) {
    RequireSame(sent[i].name, (*read)[i].name, "a name arrives as it was");
    RequireSame(sent[i].value, (*read)[i].value, "a value arrives as it was");
    Require((*read)[i].never_indexed || !sent[i].never_indexed, "a secret stays unindexed");
  }
}

}  // namespace

void Check(std::string_view input) {
  hpack::Decoder decoder;
  Inflater rival;
  hpack::Encoder encoder;
  Inflater next_hop;
  bool resized = false;
  while (!input.empty()) {
    const size_t size = TakeByte(input);
    if (size == kNewTableSize) {
      const size_t table_size = TakeByte(input) * 32;
      decoder.SetMaxTableSize(table_size);
      rival.SetMaxTableSize(table_size);
      encoder.SetPeerMaxTableSize(table_size);
      next_hop.SetMaxTableSize(table_size);
      resized = true;
      continue;
    }
    const std::string_view block = input.substr(0, size);
    input.remove_prefix(block.size());
    const std::optional<Fields> fields = Decode(decoder, block);
    const std::optional<Fields> theirs = rival.Decode(block);
    // nghttp2 wants the smallest size to be signalled first, and RFC 7541 §4.2 gives no order.
    if (resized && fields && !theirs && !block.empty() && hpack::kSizeUpdate.Starts(block[0]))
      return;
    resized = false;
    Require(fields == theirs, "we and nghttp2 make the same of a block");
    if (!fields) return;
    Require(decoder.table_size() == rival.table_size(), "both tables have the same size");
    CheckPassedOn(*fields, next_hop.Decode(Encode(encoder, *fields)));
  }
}

}  // namespace outrider::fuzz
