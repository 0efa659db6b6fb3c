#include "proxy/route/path.h"

#include <array>
#include <charconv>
#include <vector>

namespace outrider {
namespace {

// RFC 3986's pchar, but for ';'.
constexpr std::array<bool, 256> kUnescaped = [] {
  std::array<bool, 256> table{};
  for (const unsigned char c : std::string_view("-._~!$&'()*+,=:@0123456789")) table[c] = true;
  for (size_t c = 'a'; c <= 'z'; ++c) table[c] = table[c - 'a' + 'A'] = true;
  return table;
}();

// Gives every byte its one spelling.
std::string Respell(std::string_view path, unsigned reading) {
  std::string out;
  for (size_t i = 0; i < path.size(); ++i) {
    unsigned char byte = path[i];
    bool delimits = true;
    if (unsigned char decoded = 0;
        byte == '%' && i + 2 < path.size() &&
        std::from_chars(&path[i + 1], &path[i + 2] + 1, decoded, 16).ptr == &path[i + 2] + 1) {
      byte = decoded;
      delimits = (reading & kDecodesFirst) != 0;
      i += 2;
    }
    if (delimits && byte == '\\' && (reading & kBackslashDivides) != 0) byte = '/';
    if (kUnescaped[byte] || (delimits && (byte == '/' || byte == ';'))) {
      out += static_cast<char>(byte);
    } else {
      constexpr std::string_view kHex = "0123456789ABCDEF";
      out += {'%', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return out;
}

}  // namespace

bool IsPlainPath(std::string_view path) {
  char previous = 0;
  for (const char c : path) {
    if (c != '/' && !kUnescaped[static_cast<unsigned char>(c)]) return false;
    if (previous == '/' && (c == '/' || c == '.')) return false;
    previous = c;
  }
  return true;
}

unsigned ReadingsOf(std::string_view path) {
  const std::string decoded = Respell(path, kDecodesFirst);
  const std::string divided = Respell(path, kDecodesFirst | kBackslashDivides);
  const auto has = [&](std::string_view text) { return divided.find(text) != std::string::npos; };
  unsigned readings = 0;
  if (has("/.")) readings |= kKeepsDots;
  if (has("/..") && (has("//") || has("/;"))) readings |= kCountsEmpty;
  if (decoded != Respell(path, 0) || decoded != divided) readings |= kDecodesFirst;
  if (decoded != divided) readings |= kBackslashDivides;
  if (has(";")) readings |= kDropsParameters;
  if (has("%23")) readings |= kDropsFragment;
  return readings;
}

std::string NormalizePath(std::string_view path, unsigned reading) {
  if (!path.starts_with('/')) return std::string(path);
  if ((reading & kDropsFragment) != 0) path = path.substr(0, path.find('#'));
  const std::string text = Respell(path, reading);
  std::vector<std::string_view> segments;
  bool directory = false;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view segment = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(segment.size() + 1);
    if ((reading & kDropsParameters) != 0) segment = segment.substr(0, segment.find(';'));
    const bool dots = (reading & kKeepsDots) == 0 && (segment == "." || segment == "..");
    directory = dots || segment.empty();
    if (!dots && (!segment.empty() || (reading & kCountsEmpty) != 0)) segments.push_back(segment);
    if (dots && segment == ".." && !segments.empty()) segments.pop_back();
  }
  std::string normal;
  for (const std::string_view segment : segments) {
    if (!segment.empty()) normal.append("/").append(segment);
  }
  return directory ? normal + '/' : normal;
}

std::string PathBelow(std::string_view prefix, std::string_view path) {
  const std::string normal = NormalizePath(path);
  const bool as_spelled = path.starts_with(prefix) &&
                          (path.size() == prefix.size() || path[prefix.size()] == '/') &&
                          normal == NormalizePath(path, kKeepsDots);
  return std::string((as_spelled ? path : std::string_view(normal)).substr(prefix.size()));
}

}  // namespace outrider
