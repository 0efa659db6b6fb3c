#include "tests/fuzz/target.h"

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>

#include "absl/strings/escaping.h"
#include "proxy/log/log.h"

namespace outrider::fuzz {
namespace {

std::string Escaped(std::string_view text) { return absl::CHexEscape({text.data(), text.size()}); }

}  // namespace

void Require(bool holds, std::string_view property, std::source_location where) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: it is not true that %s\n", where.file_name(), where.line(),
               std::string(property).c_str());
  std::abort();
}

void RequireSame(std::string_view a, std::string_view b, std::string_view property,
                 std::source_location where) {
  if (a != b) std::fprintf(stderr, "< %s\n> %s\n", Escaped(a).c_str(), Escaped(b).c_str());
  Require(a == b, property, where);
}

size_t TakeByte(std::string_view& input) {
  if (input.empty()) return 0;
  const uint8_t byte = input.front();
  input.remove_prefix(1);
  return byte;
}

std::vector<std::string_view> Pieces(std::string_view bytes) {
  std::minstd_rand random(std::hash<std::string_view>()(bytes));
  const size_t largest = 1 + bytes.size() / (1 + random() % 32);
  std::vector<std::string_view> pieces;
  for (; !bytes.empty(); bytes.remove_prefix(pieces.back().size())) {
    pieces.push_back(bytes.substr(0, 1 + random() % largest));
  }
  return pieces;
}

}  // namespace outrider::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  std::signal(SIGPIPE, SIG_IGN);
  outrider::SetLogThreshold(outrider::Severity::kError);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  outrider::fuzz::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
