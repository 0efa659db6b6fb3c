// A captured connection's first bytes: what they are taken for does not depend on how they are cut
// into reads, and no request that our own parser would accept passes as anything but HTTP.
#include <algorithm>
#include <string>

#include "proxy/http1/head_parser.h"
#include "proxy/http2/claim_watch.h"
#include "proxy/mesh/hello.h"
#include "proxy/mesh/sniffer.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

constexpr size_t kMaxBlockSize = 1024;

void CheckSniffing(std::string_view bytes) {
  using Verdict = mesh::Sniffer::Verdict;
  mesh::Sniffer whole;
  mesh::Sniffer cut;
  whole.Feed(bytes);
  for (const std::string_view piece : Pieces(bytes)) cut.Feed(piece);
  Require(whole.verdict() == cut.verdict(), "cuts do not change the verdict");
  http1::HeadParser parser(http1::MessageKind::kRequest, http1::HeadParser::Section::kHead);
  parser.KeepVerbatim();
  parser.Feed(bytes, {.max_bytes = 8192, .max_fields = 100});
  const bool http = whole.verdict() == Verdict::kHttp1 || whole.verdict() == Verdict::kHttp2;
  Require(http || parser.state() != http1::HeadParser::State::kDone, "a request is taken for HTTP");
}

void CheckHello(std::string_view bytes) {
  const mesh::Hello half = mesh::Hello::Read(bytes.substr(0, bytes.size() / 2));
  const mesh::Hello whole = mesh::Hello::Read(bytes);
  Require(half.kind == mesh::Hello::Kind::kPartial ||
              (half.kind == whole.kind && half.port == whole.port),
          "later bytes do not change a hello");
}

void CheckClaims(std::string_view frames) {
  const std::string bytes = std::string(http2::kClientPreface).append(frames);
  http2::ClaimWatch whole(kMaxBlockSize);
  http2::ClaimWatch cut(kMaxBlockSize);
  const bool passes = std::ranges::all_of(Pieces(bytes), [&](std::string_view piece) {
    const bool passed = cut.Feed(piece);
    Require(cut.held() <= 2 * kMaxBlockSize + http2::kFrameHeaderSize, "the watch holds little");
    return passed;
  });
  Require(passes == whole.Feed(bytes), "cuts do not hide a claim");
}

}  // namespace

void Check(std::string_view input) {
  CheckSniffing(input);
  CheckHello(input);
  CheckClaims(input);
}

}  // namespace outrider::fuzz
