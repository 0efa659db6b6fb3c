#include "proxy/pipeline/forwarding.h"

#include <array>
#include <cstdint>
#include <optional>
#include <random>

#include "proxy/http/named_fields.h"

namespace outrider::pipeline {
namespace {

// Besides all that begin with X-Forwarded-.
constexpr std::string_view kForwardingClaims =
    "forwarded, forwarded-for, x-forwarded, x-real-ip, x-client-ip, client-ip, true-client-ip, "
    "x-cluster-client-ip, cf-connecting-ip, fastly-client-ip, x-original-forwarded-for, "
    "x-envoy-external-address, front-end-https, x-url-scheme, x-scheme";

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
  constexpr std::string_view kHex = "0123456789abcdef";
  std::array<char, 36> id;
  const auto fill = [&](uint64_t bits, char* out) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) out[i] = kHex[(bits >> 4 * i) & 15];
  };
  // Digits first, and then over them what is fixed: 8-4-4-4-12, the version and the variant.
  fill(random(), &id[0]);
  fill(random(), &id[16]);
  const uint64_t rest = random();
  for (int i = 0; i < 4; ++i) id[32 + i] = kHex[(rest >> 4 * i) & 15];
  id[8] = id[13] = id[18] = id[23] = '-';
  id[14] = '4';
  id[19] = kHex[8 | rest >> 62];
  return id;
}

void AddForwardedFor(Head& request, const Sender& sender, bool trusted) {
  if (!trusted) {
    RemoveForwardingClaims(request);
  } else if (request.Has(FieldId::kXForwardedFor) || request.Has(FieldId::kXForwardedProto)) {
    // No load balancer spells these with underscores, so such a field is the client's own.
    request.RemoveIf([&](const Head::Field& field) {
      return (field.id == FieldId::kXForwardedFor || field.id == FieldId::kXForwardedProto) &&
             request.View(field.name).find('_') != std::string_view::npos;
    });
  }
  if (!sender.address.empty()) {
    AddToList(request, FieldId::kXForwardedFor, "X-Forwarded-For", sender.address);
  }
}

void SetClientCert(Head& request, const Sender& sender) {
  request.Remove(FieldId::kXForwardedClientCert);
  if (!sender.identity.empty()) request.Add("X-Forwarded-Client-Cert", sender.identity);
}

}  // namespace

void RemoveForwardingClaims(Head& head) {
  std::string name;
  head.RemoveIf([&](const Head::Field& field) {
    name = head.View(field.name);
    // CGI, WSGI and Rack cannot tell '_' from '-'.
    for (char& c : name) c = c == '_' ? '-' : ToLower(c);
    return name.starts_with("x-forwarded-") || ListContains(kForwardingClaims, name);
  });
}

bool CountDownMaxForwards(Head& request) {
  if (!request.Has(FieldId::kMaxForwards)) return true;
  const std::optional<uint64_t> left = ParseDecimal(request.Value(FieldId::kMaxForwards));
  if (!left || (request.method() != "TRACE" && request.method() != "OPTIONS")) return true;
  if (*left == 0) return false;
  request.Remove(FieldId::kMaxForwards);
  request.Add("Max-Forwards", std::to_string(*left - 1));
  return true;
}

std::string NewPseudonym() {
  const std::array<char, 36> id = NewRequestId();
  return std::string(kProxyName).append("-").append(id.end() - 12, id.end());
}

bool HasLooped(const Head& request, std::string_view pseudonym) {
  size_t hops = 0;
  bool seen = false;
  ForEachElement(request, FieldId::kCdnLoop, [&](std::string_view hop) {
    hops += hop.find(kProxyName) != std::string_view::npos ? 1 : 0;
    seen = seen || (!pseudonym.empty() && hop.ends_with(pseudonym));
  });
  return seen || hops >= kMaxHops;
}

void AddForwardingFields(Head& request, const Sender& sender, ForwardedHeaders mode,
                         std::string_view pseudonym) {
  AddToList(request, FieldId::kCdnLoop, "CDN-Loop", pseudonym.empty() ? kProxyName : pseudonym);
  if (mode != ForwardedHeaders::kOff) {
    AddForwardedFor(request, sender, /*trusted=*/mode == ForwardedHeaders::kAppend);
    if (!request.Has(FieldId::kXForwardedProto)) {
      request.Add("X-Forwarded-Proto", sender.tls ? "https" : "http");
    }
  }
  SetClientCert(request, sender);
  if (request.Value(FieldId::kXRequestId).empty()) {
    request.Remove(FieldId::kXRequestId);
    const std::array<char, 36> id = NewRequestId();
    request.Add("X-Request-Id", {id.data(), id.size()});
  }
}

void AddSenderFields(Head& request, const Sender& sender, ForwardedHeaders mode) {
  if (mode != ForwardedHeaders::kOff) {
    AddForwardedFor(request, sender, /*trusted=*/mode == ForwardedHeaders::kAppend);
  }
  SetClientCert(request, sender);
}

}  // namespace outrider::pipeline
