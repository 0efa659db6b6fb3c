#include "proxy/route/forwarding.h"

#include <array>
#include <cstdint>
#include <random>

#include "proxy/http/named_fields.h"

namespace outrider {
namespace {

constexpr auto kViaByVersion =
    std::to_array<std::string_view>({"1.0 outrider", "1.1 outrider", "2 outrider"});

constexpr std::string_view kProxyName = "outrider";
constexpr size_t kMaxHops = 32;

void AddToList(Head& head, FieldId id, std::string_view name, std::string_view element) {
  if (head.Has(id)) return head.Join(id, ", ", element);
  head.Add({head.Store(name), head.Store(element), id});
}

// A version 4 UUID (RFC 9562 §5.4). It need be unique, not secret.
std::array<char, 36> NewRequestId() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed = {device(), device(), device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  constexpr std::string_view kPattern = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
  constexpr std::string_view kHex = "0123456789abcdef";
  std::array<char, kPattern.size()> id;
  uint64_t bits = 0;
  for (size_t i = 0; i < id.size(); ++i, bits >>= 4) {
    if (i % 16 == 0) bits = random();
    id[i] = kPattern[i];
    if (id[i] == 'x') id[i] = kHex[bits & 15];
    if (id[i] == 'y') id[i] = kHex[8 | (bits & 3)];
  }
  return id;
}

void AddForwardedHeaders(Head& request, const Sender& sender, bool trusted) {
  if (request.Has(FieldId::kXForwardedFor) || request.Has(FieldId::kXForwardedProto)) {
    request.RemoveIf([&](const Head::Field& field) {
      if (field.id != FieldId::kXForwardedFor && field.id != FieldId::kXForwardedProto)
        return false;
      // No load balancer spells these with underscores, so such a field is the client's own.
      return !trusted || request.View(field.name).find('_') != std::string_view::npos;
    });
  }
  if (!sender.address.empty()) {
    AddToList(request, FieldId::kXForwardedFor, "X-Forwarded-For", sender.address);
  }
  if (!request.Has(FieldId::kXForwardedProto)) {
    request.Add("X-Forwarded-Proto", sender.tls ? "https" : "http");
  }
}

}  // namespace

std::string NewPseudonym() {
  const std::array<char, 36> id = NewRequestId();
  return std::string(kProxyName).append("-").append(id.end() - 12, id.end());
}

bool HasLooped(const Head& request, std::string_view pseudonym) {
  size_t hops = 0;
  bool seen = false;
  ForEachElement(request, FieldId::kVia, [&](std::string_view hop) {
    hops += hop.find(kProxyName) != std::string_view::npos ? 1 : 0;
    seen = seen || (!pseudonym.empty() && hop.ends_with(pseudonym));
  });
  return seen || hops >= kMaxHops;
}

void AddForwardingFields(Head& request, const Sender& sender, ForwardedHeaders mode,
                         std::string_view pseudonym) {
  const std::string_view via = kViaByVersion[static_cast<size_t>(request.control().version)];
  if (pseudonym.empty()) {
    AddToList(request, FieldId::kVia, "Via", via);
  } else {
    AddToList(request, FieldId::kVia, "Via",
              std::string(via.substr(0, via.size() - kProxyName.size())).append(pseudonym));
  }
  if (mode != ForwardedHeaders::kOff) {
    AddForwardedHeaders(request, sender, /*trusted=*/mode == ForwardedHeaders::kAppend);
  }
  request.Remove(FieldId::kXForwardedClientCert);
  if (!sender.identity.empty()) request.Add("X-Forwarded-Client-Cert", sender.identity);
  if (request.Value(FieldId::kXRequestId).empty()) {
    request.Remove(FieldId::kXRequestId);
    const std::array<char, 36> id = NewRequestId();
    request.Add("X-Request-Id", {id.data(), id.size()});
  }
}

}  // namespace outrider
