#include "proxy/http/upgrade.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <string>

#include "absl/strings/escaping.h"

namespace outrider {
namespace {

template <size_t kSize>
std::string Base64(const std::array<unsigned char, kSize>& bytes) {
  return absl::Base64Escape({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::optional<Failure> CompleteWebSocket(const Head& request, Head& response) {
  const std::string_view key = request.Value(FieldId::kSecWebSocketKey);
  if (response.control().version == HttpVersion::k2) {
    if (key.empty()) return Failure::BadRequest("the handshake has no Sec-WebSocket-Key");
    response.Remove(FieldId::kSecWebSocketAccept);
    response.Add("Sec-WebSocket-Accept", WebSocketAccept(key));
  } else if (request.control().version == HttpVersion::k2 &&
             response.Value(FieldId::kSecWebSocketAccept) != WebSocketAccept(key)) {
    return Failure::BadResponse("the application's Sec-WebSocket-Accept does not match the key");
  }
  return std::nullopt;
}

}  // namespace

bool MayOfferUpgrade(std::string_view protocols) {
  if (protocols.empty()) return false;
  while (!protocols.empty()) {
    const std::string_view protocol = TakeListElement(protocols);
    const std::string_view name = protocol.substr(0, protocol.find('/'));
    if (!IsToken(name) || ListContains("h2, h2c, http, tls", name)) return false;
  }
  return true;
}

bool IsWebSocket(const Head& head) { return EqualsIgnoringCase(head.upgrade(), "websocket"); }

std::string WebSocketAccept(std::string_view key) {
  const std::string text = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest;
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return Base64(digest);
}

void AddWebSocketKey(Head& request) {
  std::array<unsigned char, 16> nonce = {};
  RAND_bytes(nonce.data(), nonce.size());
  request.Remove(FieldId::kSecWebSocketKey);
  request.Add("Sec-WebSocket-Key", Base64(nonce));
}

std::optional<Failure> CompleteUpgrade(const Head& request, Head& response) {
  if (response.status() != 101) {
    // To an HTTP/2 client, any 2xx says that the tunnel is open.
    if (request.control().version != HttpVersion::k2 || response.status() / 100 != 2) {
      return std::nullopt;
    }
    return Failure::BadResponse("the application answered with a 2xx and did not switch protocols");
  }
  if (response.upgrade().empty() || !ListContains(request.upgrade(), response.upgrade())) {
    return Failure::BadResponse("the application's 101 does not name a protocol that was offered");
  }
  return IsWebSocket(response) ? CompleteWebSocket(request, response) : std::nullopt;
}

}  // namespace outrider
