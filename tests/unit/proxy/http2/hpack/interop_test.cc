// Agreement with other implementations: nghttp2, and the public hpack-test-case stories.
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>
#include <nghttp2/nghttp2.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <random>

#include "tests/unit/proxy/http2/hpack/blocks.h"

namespace outrider::hpack {
namespace {

uint8_t* Bytes(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

class Nghttp2 {
 public:
  Nghttp2() {
    nghttp2_hd_deflate_new(&deflater_, 1 << 16);
    nghttp2_hd_inflate_new(&inflater_);
  }
  Nghttp2(const Nghttp2&) = delete;
  Nghttp2& operator=(const Nghttp2&) = delete;
  ~Nghttp2() {
    nghttp2_hd_deflate_del(deflater_);
    nghttp2_hd_inflate_del(inflater_);
  }

  void SetTableSize(size_t size) {
    EXPECT_EQ(nghttp2_hd_deflate_change_table_size(deflater_, size), 0);
    EXPECT_EQ(nghttp2_hd_inflate_change_table_size(inflater_, size), 0);
  }

  std::string Encode(Fields fields) {
    std::vector<nghttp2_nv> list;
    for (auto& [name, value] : fields) {
      list.push_back({Bytes(name), Bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
    }
    std::string block(nghttp2_hd_deflate_bound(deflater_, list.data(), list.size()), '\0');
    block.resize(
        nghttp2_hd_deflate_hd(deflater_, Bytes(block), block.size(), list.data(), list.size()));
    return block;
  }

  std::optional<Fields> Decode(std::string block) {
    Fields fields;
    size_t done = 0;
    for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
      nghttp2_nv field;
      const ssize_t count = nghttp2_hd_inflate_hd2(inflater_, &field, &flags, Bytes(block) + done,
                                                   block.size() - done, /*in_final=*/1);
      if (count < 0) return std::nullopt;
      done += count;
      if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0) {
        fields.emplace_back(std::string(field.name, field.name + field.namelen),
                            std::string(field.value, field.value + field.valuelen));
      }
    }
    nghttp2_hd_inflate_end_headers(inflater_);
    return fields;
  }

 private:
  nghttp2_hd_deflater* deflater_ = nullptr;
  nghttp2_hd_inflater* inflater_ = nullptr;
};

// Field lists that mix static names, repeats, long values and every byte.
class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  size_t Below(size_t limit) { return random_() % limit; }

  Fields Next() {
    Fields fields;
    for (size_t count = 1 + Below(12); count > 0; --count) {
      if (past_.empty() || Below(3) == 0) past_.emplace_back(Name(), Value());
      fields.push_back(
          past_[past_.size() - 1 - Below(std::min<size_t>(past_.size(), 1 + Below(90)))]);
    }
    return fields;
  }

 private:
  std::string Name() {
    if (Below(2) == 0) return std::string(kStaticTable[1 + Below(kFirstDynamicIndex - 1)].name);
    return "x-" + std::to_string(Below(40));
  }

  std::string Value() {
    if (Below(8) == 0) return std::string(kStaticTable[Below(17)].value);
    std::string value(Below(Below(40) == 0 ? 15000 : 40), '\0');
    const size_t oddness = 1 + Below(100);
    for (char& byte : value) {
      byte = static_cast<char>(Below(oddness) == 0 ? Below(256) : 'a' + Below(26));
    }
    return value;
  }

  std::mt19937 random_;
  Fields past_;
};

TEST(Nghttp2, AgreesInBothDirectionsWhileTheTableChangesSize) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    Generator generator(seed);
    Nghttp2 oracle;
    Encoder encoder;
    Decoder decoder;
    for (int block = 0; block < 200; ++block) {
      for (size_t changes = generator.Below(30) == 0 ? 1 + generator.Below(3) : 0; changes > 0;
           --changes) {
        const uint32_t size = std::array{0, 40, 256, 1000, 4096, 20000}[generator.Below(6)];
        oracle.SetTableSize(size);
        encoder.SetPeerMaxTableSize(size);
        decoder.SetMaxTableSize(size);
      }
      const Fields fields = generator.Next();
      ASSERT_EQ(DecodeBlock(decoder, oracle.Encode(fields)), fields) << seed << "/" << block;
      ASSERT_EQ(oracle.Decode(EncodeBlock(encoder, fields)), fields) << seed << "/" << block;
    }
  }
}

TEST(Nghttp2, AgreesOnWhichDamagedBlocksAreErrors) {
  Generator generator(1);
  int errors = 0;
  constexpr int kRounds = 3000;
  for (int round = 0; round < kRounds; ++round) {
    Nghttp2 oracle;
    std::string block = oracle.Encode(generator.Next());
    block[generator.Below(block.size())] = static_cast<char>(generator.Below(256));
    std::optional<Fields> ours = Fields();
    if (!Decoder().Decode(block, [&](auto name, auto value) { ours->emplace_back(name, value); })) {
      ours.reset();
      ++errors;
    }
    ASSERT_EQ(ours, oracle.Decode(block)) << absl::BytesToHexString(block);
  }
  EXPECT_GT(errors, kRounds / 10);
  EXPECT_LT(errors, kRounds * 9 / 10);
}

void CheckStory(const std::filesystem::path& path) {
  SCOPED_TRACE(path);
  Decoder decoder;
  Encoder encoder;
  Nghttp2 oracle;
  std::ifstream file(path);
  const std::string json(std::istreambuf_iterator<char>{file}, {});
  google::protobuf::Struct story;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json, &story).ok());
  const auto& cases = story.fields().at("cases").list_value().values();
  ASSERT_FALSE(cases.empty());
  for (const google::protobuf::Value& each : cases) {
    const auto& step = each.struct_value().fields();
    if (const auto found = step.find("header_table_size");
        found != step.end() && found->second.has_number_value()) {
      const auto size = static_cast<uint32_t>(found->second.number_value());
      decoder.SetMaxTableSize(size);
      encoder.SetPeerMaxTableSize(size);
      oracle.SetTableSize(size);
    }
    Fields fields;
    for (const google::protobuf::Value& field : step.at("headers").list_value().values()) {
      const auto& [name, value] = *field.struct_value().fields().begin();
      fields.emplace_back(name, value.string_value());
    }
    ASSERT_EQ(DecodeBlock(decoder, FromHex(step.at("wire").string_value())), fields);
    ASSERT_EQ(oracle.Decode(EncodeBlock(encoder, fields)), fields);
  }
}

TEST(Stories, AllDecodeAndEncode) {
  const char* shared = std::getenv("OUTRIDER_SHARED");
  const auto root = std::filesystem::path(shared != nullptr ? shared : "") / "hpack-stories";
  if (!std::filesystem::is_directory(root)) GTEST_SKIP() << "no $OUTRIDER_SHARED/hpack-stories";
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (entry.path().extension() != ".json") continue;
    CheckStory(entry.path());
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace outrider::hpack
