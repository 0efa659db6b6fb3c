#include "control/kube/forward_proxy.h"

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "control/config/wording.h"

namespace outrider::kube {
namespace {

constexpr size_t kMaxProxyHeadBytes = 16 << 10;
constexpr size_t kMaxSocksTextBytes = 255;

std::string PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && i + 2 < text.size() && absl::ascii_isxdigit(text[i + 1]) &&
        absl::ascii_isxdigit(text[i + 2])) {
      decoded += absl::HexStringToBytes(text.substr(i + 1, 2));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

// RFC 9110 §9.3.6. The head is read a byte at a time, so that nothing after it is taken.
absl::Status ConnectByHttp(const ForwardProxy& proxy, const AddressText& server,
                           ForwardProxy::Talk talk) {
  const std::string target = FormatAuthority(server);
  std::string request = absl::StrCat("CONNECT ", target, " HTTP/1.1\r\nHost: ", target, "\r\n");
  if (!proxy.user.empty()) {
    absl::StrAppend(&request, "Proxy-Authorization: Basic ",
                    absl::Base64Escape(proxy.user + ":" + proxy.password), "\r\n");
  }
  request += "\r\n";
  std::string head;
  while (!absl::EndsWith(head, "\n\r\n") && !absl::EndsWith(head, "\n\n")) {
    if (head.size() == kMaxProxyHeadBytes) return absl::UnavailableError("too long an answer");
    const absl::StatusOr<std::string> byte = talk(std::exchange(request, ""), 1);
    if (!byte.ok()) return byte.status();
    head += *byte;
  }
  const std::string line = head.substr(0, head.find_first_of("\r\n"));
  if (absl::StartsWith(line, "HTTP/1.1 2") || absl::StartsWith(line, "HTTP/1.0 2")) return {};
  return absl::UnavailableError("it answered " + config::Quoted(line));
}

std::string Counted(const std::string& text) { return static_cast<char>(text.size()) + text; }

// RFC 1928 §3 and RFC 1929.
absl::Status GreetBySocks(const ForwardProxy& proxy, ForwardProxy::Talk talk) {
  const std::string methods = proxy.user.empty() ? std::string{0} : std::string{0, 2};
  absl::StatusOr<std::string> reply = talk("\5" + Counted(methods), 2);
  if (!reply.ok()) return reply.status();
  if ((*reply)[0] != 5) return absl::UnavailableError("it does not speak SOCKS5");
  if ((*reply)[1] == 0) return absl::OkStatus();
  if ((*reply)[1] != 2) return absl::UnavailableError("it wants other credentials");
  reply = talk("\1" + Counted(proxy.user) + Counted(proxy.password), 2);
  if (!reply.ok() || (*reply)[1] == 0) return reply.status();
  return absl::UnavailableError("it refused the user or the password");
}

// RFC 1928 §4 to §6.
absl::Status ConnectBySocks(const ForwardProxy& proxy, const AddressText& server,
                            ForwardProxy::Talk talk) {
  if (server.host.size() > kMaxSocksTextBytes) return absl::UnavailableError("too long a host");
  if (absl::Status status = GreetBySocks(proxy, talk); !status.ok()) return status;
  std::string request = {5, 1, 0};
  if (const std::optional<Ip> ip = Ip::Parse(server.host)) {
    request.append(ip->is_v4() ? "\1" : "\4").append(ip->Packed());
  } else {
    request += "\3" + Counted(server.host);
  }
  request += {static_cast<char>(server.port >> 8), static_cast<char>(server.port)};
  // Up to the first byte of the bound address, which for a name is its length.
  const absl::StatusOr<std::string> reply = talk(request, 5);
  if (!reply.ok()) return reply.status();
  const auto byte = [&reply](size_t index) {
    return size_t{static_cast<uint8_t>((*reply)[index])};
  };
  if (byte(1) != 0) {
    return absl::UnavailableError(absl::StrCat("it could not connect: SOCKS5 reply ", byte(1)));
  }
  const size_t rest_of_address = byte(3) == 1 ? 3 : byte(3) == 4 ? 15 : byte(4);
  return talk("", rest_of_address + sizeof server.port).status();
}

}  // namespace

absl::StatusOr<AddressText> ParseAuthority(absl::string_view text, uint16_t default_port) {
  const bool has_port = absl::StrContains(text, ':') && !absl::EndsWith(text, "]");
  absl::StatusOr<AddressText> address =
      AddressText::Parse(has_port ? std::string(text) : absl::StrCat(text, ":", default_port));
  if (address.ok() && address->host.empty()) return config::Invalid("has no host");
  return address;
}

std::string FormatAuthority(const AddressText& address) {
  const std::string& host = address.host;
  return absl::StrCat(absl::StrContains(host, ':') ? "[" + host + "]" : host, ":", address.port);
}

absl::StatusOr<ForwardProxy> ForwardProxy::Parse(absl::string_view url) {
  ForwardProxy proxy;
  if (const size_t end = url.find("://"); end != absl::string_view::npos) {
    const std::string scheme = absl::AsciiStrToLower(url.substr(0, end));
    if (scheme == "socks5" || scheme == "socks5h") {
      proxy.protocol = Protocol::kSocks5;
    } else if (scheme != "http") {
      return config::Invalid("only http:// and socks5:// proxies are supported");
    }
    url.remove_prefix(end + 3);
  }
  if (const size_t at = url.rfind('@'); at != absl::string_view::npos) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(url.substr(0, at), absl::MaxSplits(':', 1));
    proxy.user = PercentDecoded(parts.first);
    proxy.password = PercentDecoded(parts.second);
    url.remove_prefix(at + 1);
  }
  const bool is_socks = proxy.protocol == Protocol::kSocks5;
  if (is_socks &&
      (proxy.user.size() > kMaxSocksTextBytes || proxy.password.size() > kMaxSocksTextBytes)) {
    return config::Invalid("a SOCKS5 user or password may have ", kMaxSocksTextBytes, " bytes");
  }
  const auto address = ParseAuthority(url.substr(0, url.find('/')), is_socks ? 1080 : 80);
  if (!address.ok()) return config::Invalid("expected SCHEME://[USER:PASSWORD@]HOST[:PORT]");
  proxy.address = *address;
  return proxy;
}

absl::Status ForwardProxy::Connect(const AddressText& server, Talk talk) const {
  return protocol == Protocol::kHttp ? ConnectByHttp(*this, server, talk)
                                     : ConnectBySocks(*this, server, talk);
}

}  // namespace outrider::kube
