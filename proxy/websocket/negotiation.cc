#include "proxy/websocket/negotiation.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace outrider::websocket {
namespace {

constexpr std::string_view kField = "Sec-WebSocket-Extensions";
constexpr std::string_view kDeflate = "permessage-deflate";

// Removes and returns what comes before the first `separator` that is outside quotes, trimmed.
std::string_view TakeUntil(char separator, std::string_view& text) {
  size_t at = 0;
  for (bool quoted = false; at < text.size() && (quoted || text[at] != separator); ++at) {
    if (text[at] == '"') quoted = !quoted;
    if (text[at] == '\\' && quoted) ++at;
  }
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(std::min(at + 1, text.size()));
  return TrimBlanks(taken);
}

// Each with its parameters.
std::vector<std::string_view> ListedExtensions(const Head& head) {
  std::vector<std::string_view> extensions;
  for (const Head::Field& field : head.fields()) {
    if (field.id != FieldId::kSecWebSocketExtensions) continue;
    for (std::string_view list = head.View(field.value); !list.empty();) {
      const std::string_view extension = TakeUntil(',', list);
      if (!extension.empty()) extensions.push_back(extension);
    }
  }
  return extensions;
}

bool IsDeflate(std::string_view extension) {
  return EqualsIgnoringCase(TakeUntil(';', extension), kDeflate);
}

// Narrows `context` to a window of `value` bits, unless that is not a number from `least` to 15.
bool Narrow(DeflateContext& context, std::string_view value, uint64_t least) {
  if (value.size() > 2 && value.starts_with('"') && value.ends_with('"')) {
    value = value.substr(1, value.size() - 2);
  }
  const uint64_t bits = value.starts_with('0') ? 0 : ParseDecimal(value).value_or(0);
  context.window_bits = std::min<uint64_t>(context.window_bits, bits);
  return bits >= least && bits <= 15;
}

// An offer with a parameter that is unknown, repeated or invalid is declined (RFC 7692 §7).
std::optional<DeflateTerms> Consider(std::string_view offer, const Options::Websocket& options) {
  const DeflateContext ours = {static_cast<uint8_t>(options.compression_window_bits),
                               options.compression_context_takeover};
  DeflateTerms terms = {.server = ours,
                        .client = ours,
                        .level = static_cast<uint8_t>(options.compression_level),
                        .names_server_window = ours.window_bits < 15,
                        .names_client_window = false};
  TakeUntil(';', offer);
  for (unsigned seen = 0; !offer.empty();) {
    std::string_view value = TakeUntil(';', offer);
    const bool bare = value.find('=') == std::string_view::npos;
    const std::string_view name = TakeUntil('=', value);
    value = TrimBlanks(value);
    const auto is_first = [&](std::string_view known, unsigned bit) {
      return EqualsIgnoringCase(name, known) && (std::exchange(seen, seen | bit) & bit) == 0;
    };
    if (is_first("server_no_context_takeover", 1) && bare) {
      terms.server.takeover = false;
    } else if (is_first("client_no_context_takeover", 2) && bare) {
      terms.client.takeover = false;
    } else if (is_first("server_max_window_bits", 4) && Narrow(terms.server, value, 9)) {
      terms.names_server_window = true;  // zlib cannot compress with 8.
    } else if (is_first("client_max_window_bits", 8) && (bare || Narrow(terms.client, value, 8))) {
      terms.names_client_window = true;
    } else {
      return std::nullopt;
    }
  }
  // A client that does not name its window cannot be asked to narrow it (§7.1.2.2).
  if (!terms.names_client_window) terms.client.window_bits = 15;
  return terms;
}

}  // namespace

std::optional<DeflateTerms> TakeDeflateOffer(Head& request, const Options::Websocket& options) {
  if (options.compression != WebsocketCompression::kTerminate) return std::nullopt;
  std::optional<DeflateTerms> terms;
  std::string others;
  for (const std::string_view offer : ListedExtensions(request)) {
    if (!IsDeflate(offer)) {
      others.append(others.empty() ? "" : ", ").append(offer);
    } else if (!terms) {
      terms = Consider(offer, options);
    }
  }
  request.Remove(FieldId::kSecWebSocketExtensions);
  if (!others.empty()) request.Add(kField, others);
  return terms;
}

Extensions AgreedExtensions(const Head& response) {
  const std::vector<std::string_view> agreed = ListedExtensions(response);
  if (agreed.empty()) return Extensions::kNone;
  return std::ranges::all_of(agreed, IsDeflate) ? Extensions::kDeflate : Extensions::kUnknown;
}

void AcceptDeflateOffer(const DeflateTerms& terms, Head& response) {
  std::string answer(kDeflate);
  if (!terms.server.takeover) answer += "; server_no_context_takeover";
  if (!terms.client.takeover) answer += "; client_no_context_takeover";
  if (terms.names_server_window) {
    answer += "; server_max_window_bits=" + std::to_string(terms.server.window_bits);
  }
  if (terms.names_client_window) {
    answer += "; client_max_window_bits=" + std::to_string(terms.client.window_bits);
  }
  response.Remove(FieldId::kSecWebSocketExtensions);
  response.Add(kField, answer);
}

}  // namespace outrider::websocket
