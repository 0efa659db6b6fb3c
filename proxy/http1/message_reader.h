#pragma once

#include <cstddef>
#include <cstdint>

#include "proxy/buffer/chain.h"
#include "proxy/http/failure.h"
#include "proxy/http/head.h"
#include "proxy/http1/chunk_framing.h"
#include "proxy/http1/head_parser.h"

namespace outrider::http1 {

// Turns the bytes of one request, or of one response and its interim heads, into events.
class MessageReader {
 public:
  struct Event {
    enum class Type : uint8_t { kNeedsInput, kHead, kData, kTrailers, kFailed };

    Type type = Type::kNeedsInput;
    bool end = false;  // The message is complete.
    size_t size = 0;   // Of kData: these are the input's first bytes, for the caller to take.
  };

  explicit MessageReader(MessageKind kind)
      : kind_(kind), parser_(kind, HeadParser::Section::kHead) {}

  // For the response to a HEAD request.
  void ExpectNoBody() { no_body_ = true; }

  // For the response to a request for an upgrade: a 101 then ends the message.
  void AllowSwitch() { may_switch_ = true; }
  // For the response to a CONNECT: see kConnectUpgrade.
  void AllowTunnel() { may_tunnel_ = true; }
  // For a request: see `Head::Control::verbatim`.
  void KeepVerbatim() { parser_.KeepVerbatim(); }

  // Consumes the framing up to the next event. `ended` says that no more input will come.
  Event Next(Chain& input, bool ended, HeadLimits limits);

  // After kHead or kTrailers.
  HeadPtr TakeHead() { return std::move(head_); }
  // After kHead.
  const Envelope& envelope() const { return envelope_; }
  // After kFailed.
  const Failure& failure() const { return failure_; }

  // Of a head that is not yet whole.
  size_t held() const { return parser_.held(); }
  bool in_head() const { return state_ == State::kHead; }
  bool ends_with_close() const { return state_ == State::kUntilClose; }
  // How many of the next bytes are certain to be body alone.
  uint64_t unframed_bytes() const { return state_ == State::kSized ? remaining_ : 0; }
  bool done() const { return state_ == State::kDone; }

 private:
  enum class State : uint8_t {
    kHead,
    kSized,
    kChunkFraming,
    kChunkData,
    kTrailers,
    kUntilClose,
    kDone,
    kFailed,
  };

  Event Step(Chain& input, HeadLimits limits);
  Event ReadSection(Chain& input, HeadLimits limits);
  Event BeginBody();
  Event ReadChunkFraming(Chain& input);
  Event ReadEnd();
  Event Finish(Event::Type type, size_t size = 0);
  Event Fail(const Failure& failure);

  MessageKind kind_;
  State state_ = State::kHead;
  bool no_body_ = false;
  bool may_switch_ = false;
  bool may_tunnel_ = false;
  uint64_t remaining_ = 0;
  HeadParser parser_;
  ChunkFraming chunk_;
  HeadPtr head_;
  Envelope envelope_;
  Failure failure_ = {};
};

}  // namespace outrider::http1
