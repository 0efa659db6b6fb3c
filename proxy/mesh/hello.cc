#include "proxy/mesh/hello.h"

#include <algorithm>
#include <charconv>
#include <cstddef>

#include "proxy/upstream/sidecar_terms.h"

namespace outrider::mesh {
namespace {

// RFC 8446 §5.1.
constexpr std::string_view kHandshakeRecord = "\x16\x03";
constexpr size_t kRecordHeaderSize = 5;
constexpr size_t kMaxRecordSize = size_t{1} << 14;

// Reads TLS's numbers and vectors (RFC 8446 §3). Beyond the end of its bytes, each is empty.
class VectorReader {
 public:
  explicit VectorReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t size) {
    const std::string_view taken = size <= rest_.size() ? rest_.substr(0, size) : "";
    rest_.remove_prefix(std::min(size, rest_.size()));
    return taken;
  }

  size_t Number(size_t width) {
    size_t number = 0;
    for (const char byte : Bytes(width)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  VectorReader Vector(size_t width) { return VectorReader(Bytes(Number(width))); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// RFC 8446 §4.1.2 and RFC 6066 §3. Empty if there is none.
std::string_view ServerNameIn(VectorReader record) {
  constexpr size_t kClientHello = 1;
  constexpr size_t kVersionAndRandomSize = 34;
  if (record.Number(1) != kClientHello) return "";
  VectorReader hello = record.Vector(3);
  hello.Bytes(kVersionAndRandomSize);
  hello.Vector(1);  // The session's id.
  hello.Vector(2);  // Cipher suites.
  hello.Vector(1);  // Compression methods.
  for (VectorReader extensions = hello.Vector(2); !extensions.rest().empty();) {
    const size_t type = extensions.Number(2);
    VectorReader data = extensions.Vector(2);
    if (type != 0) continue;
    VectorReader names = data.Vector(2);
    return names.Number(1) == 0 ? names.Vector(2).rest() : "";
  }
  return "";
}

}  // namespace

Hello Hello::Read(std::string_view start) {
  if (!kHandshakeRecord.starts_with(start.substr(0, kHandshakeRecord.size()))) return {};
  if (start.size() < kRecordHeaderSize) return {Kind::kPartial};
  VectorReader reader(start.substr(3));
  const size_t size = reader.Number(2);
  if (size > kMaxRecordSize) return {};
  if (size > reader.rest().size()) return {Kind::kPartial};
  const std::string_view name = ServerNameIn(VectorReader(reader.Bytes(size)));
  if (name == upstream::kRenewalMark) return {Kind::kRenewal};
  uint16_t port = 0;
  const char* end = std::from_chars(name.begin(), name.end(), port).ptr;
  if (port == 0 || std::string_view(end, name.end()) != upstream::kMeshMarkSuffix) return {};
  return {Kind::kSidecar, port};
}

}  // namespace outrider::mesh
