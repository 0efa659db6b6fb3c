// WebSocket: frames are followed the same however they are cut into reads, and written as they were
// read; compression agrees with plain zlib; and an offer that we accept yields terms within bounds.
// The input's first byte chooses the rules, and the rest is tried as each of these.
#include <zlib.h>

#include <optional>
#include <string>
#include <vector>

#include "proxy/websocket/deflate.h"
#include "proxy/websocket/frame_reader.h"
#include "proxy/websocket/negotiation.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

using websocket::DeflateContext;
using websocket::FrameReader;
using Inflated = websocket::Inflater::Result;

constexpr size_t kMaxInflated = size_t{64} << 10;

// The frames as text, and as written anew.
struct Frames {
  std::string text;
  Chain written;
};

Frames Follow(const std::vector<std::string_view>& pieces, FrameReader::Rules rules) {
  Frames frames;
  FrameReader reader;
  std::string input;
  for (const std::string_view piece : pieces) {
    for (input += piece; !input.empty();) {
      size_t size = reader.Advance(input.size());
      if (size > 0) {
        frames.text += input.substr(0, size);
        frames.written.Append(input.substr(0, size));
      } else {
        websocket::FrameStart start;
        const FrameReader::Result result = reader.Start(input, rules, start);
        if (result == FrameReader::Result::kMalformed) return frames;
        if (result == FrameReader::Result::kNeedsInput) {
          Require(input.size() < FrameReader::kMaxStartSize, "a frame's start is bounded");
          break;
        }
        size = start.size;
        const websocket::FrameHeader& header = start.header;
        Require(size <= input.size(), "a frame's start is in the input");
        Require(header.key.has_value() == rules.masked,
                "a frame is masked as its sender's must be");
        frames.text += "<" + std::to_string(static_cast<uint8_t>(input[0])) + " " +
                       std::to_string(header.payload_size) + ">";
        if (header.control()) {
          frames.text += start.control_payload();
          Chain payload(start.control_payload());
          WriteFrame(header, payload, frames.written);
        } else {
          WriteHeader(header, frames.written);
        }
      }
      input.erase(0, size);
    }
  }
  return frames;
}

void CheckFrames(std::string_view bytes, FrameReader::Rules rules) {
  const Frames whole = Follow({bytes}, rules);
  RequireSame(whole.text, Follow(Pieces(bytes), rules).text, "cuts do not change the frames");
  RequireSame(whole.text, Follow({whole.written.ToString()}, rules).text, "frames are read back");
}

void CheckMasking(std::string_view bytes) {
  constexpr websocket::MaskingKey kKey = {1, 2, 4, 8};
  websocket::MaskingKey key = kKey;
  Chain from(bytes);
  Chain masked;
  for (const std::string_view piece : Pieces(bytes)) {
    websocket::MoveMasked(from, piece.size(), key, masked);
  }
  std::string expected(bytes);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] ^= kKey[i % 4];
  RequireSame(masked.ToString(), expected, "masking is that of RFC 6455 §5.3");
}

// What zlib makes of the bytes, up to the first fault or the limit.
std::string ZlibInflate(std::string bytes, DeflateContext context) {
  std::string out(kMaxInflated, '\0');
  z_stream stream = {.next_in = reinterpret_cast<Bytef*>(bytes.data()),
                     .avail_in = static_cast<uInt>(bytes.size()),
                     .next_out = reinterpret_cast<Bytef*>(out.data()),
                     .avail_out = kMaxInflated};
  inflateInit2(&stream, -context.window_bits);
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  return out.substr(0, stream.total_out);
}

constexpr std::string_view kTail("\0\0\xff\xff", 4);  // RFC 7692 §7.2.2.

// Nothing if the message is corrupt or too large.
std::optional<std::string> Inflate(websocket::Inflater& inflater, std::string_view message) {
  Chain from;
  Chain out;
  Inflated result = Inflated::kNeedsInput;
  const auto feed = [&](std::string_view piece, bool last) {
    if (result != Inflated::kNeedsInput) return;
    from.Append(piece);
    result = inflater.Inflate(from, last, out, kMaxInflated);
    Require(out.size() <= kMaxInflated, "inflation stops at its limit");
  };
  for (const std::string_view piece : Pieces(message)) feed(piece, /*last=*/false);
  feed("", /*last=*/true);
  Require(result != Inflated::kNeedsInput, "a whole message needs no more input");
  if (result != Inflated::kMessageEnded) return std::nullopt;
  return out.ToString();
}

void CheckInflating(std::string_view bytes, DeflateContext context) {
  websocket::Inflater inflater(context);
  if (const std::optional<std::string> message = Inflate(inflater, bytes)) {
    // zlib stops at a final block, and a message may go on after one (§7.2.3.4).
    Require(message->starts_with(ZlibInflate(std::string(bytes).append(kTail), context)),
            "we inflate a message as zlib does");
  }
}

void CheckDeflating(std::string_view bytes, DeflateContext context) {
  using Boundary = websocket::Deflater::Boundary;
  websocket::Deflater deflater(context, /*level=*/1);
  websocket::Inflater inflater(context);
  std::string stream;
  for (const std::string_view message : {bytes.substr(0, bytes.size() / 2), bytes}) {
    Chain from(message);
    deflater.Expect(message.size());
    std::string deflated = deflater.Deflate(from, from.size() / 3, Boundary::kFrame).ToString();
    deflated += deflater.Deflate(from, from.size(), Boundary::kMessage).ToString();
    Require(Inflate(inflater, deflated) == message, "we inflate what we deflate");
    stream.append(deflated).append(kTail);
    deflater.Hibernate();
    inflater.Hibernate();
  }
  RequireSame(ZlibInflate(stream, context),
              std::string(bytes.substr(0, bytes.size() / 2)).append(bytes),
              "zlib inflates what we deflate");
}

void CheckOffer(std::string_view offer, DeflateContext limits) {
  if (!IsFieldValue(offer)) return;
  const HeadPtr request = Head::New();
  request->Add("Sec-WebSocket-Extensions", offer);
  Options::Websocket options;
  options.compression = WebsocketCompression::kTerminate;
  options.compression_window_bits = limits.window_bits;
  options.compression_context_takeover = limits.takeover;
  const std::optional<websocket::DeflateTerms> terms =
      websocket::TakeDeflateOffer(*request, options);
  if (!terms) return;
  Require(terms->server.window_bits >= 9 && terms->server.window_bits <= limits.window_bits,
          "our window is one that zlib and the options allow");
  Require(limits.takeover || !(terms->server.takeover || terms->client.takeover),
          "context is kept only if the options allow");
  const HeadPtr response = Head::New();
  AcceptDeflateOffer(*terms, *response);
  Require(websocket::AgreedExtensions(*response) == websocket::Extensions::kDeflate,
          "our answer names permessage-deflate alone");
}

}  // namespace

void Check(std::string_view input) {
  const size_t choice = TakeByte(input);
  const bool odd = choice % 2 == 1;
  const DeflateContext context = {static_cast<uint8_t>(15 - choice / 6 % 7), odd};
  CheckFrames(input, {odd, static_cast<websocket::Extensions>(choice / 2 % 3)});
  CheckMasking(input);
  CheckInflating(input, context);
  CheckDeflating(input, context);
  CheckOffer(input, context);
}

}  // namespace outrider::fuzz
