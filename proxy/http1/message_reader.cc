#include "proxy/http1/message_reader.h"

#include <algorithm>

#include "proxy/http/status.h"
#include "proxy/http/upgrade.h"

namespace outrider::http1 {

using Type = MessageReader::Event::Type;

MessageReader::Event MessageReader::Next(Chain& input, bool ended, HeadLimits limits) {
  if (state_ == State::kDone || state_ == State::kFailed) return {};
  while (!input.empty()) {
    if (const Event event = Step(input, limits); event.type != Type::kNeedsInput) return event;
  }
  return ended ? ReadEnd() : Event{};
}

MessageReader::Event MessageReader::Step(Chain& input, HeadLimits limits) {
  if (state_ == State::kHead || state_ == State::kTrailers) return ReadSection(input, limits);
  if (state_ == State::kChunkFraming) return ReadChunkFraming(input);
  if (state_ == State::kUntilClose) return {.type = Type::kData, .size = input.size()};
  const size_t size = std::min<uint64_t>(remaining_, input.size());
  remaining_ -= size;
  if (remaining_ == 0) {
    if (state_ == State::kSized) return Finish(Type::kData, size);
    state_ = State::kChunkFraming;
  }
  return {.type = Type::kData, .size = size};
}

MessageReader::Event MessageReader::ReadSection(Chain& input, HeadLimits limits) {
  input.Drop(parser_.Feed(input.front(), limits));
  if (parser_.state() == HeadParser::State::kFailed) return Fail(parser_.failure());
  if (parser_.state() != HeadParser::State::kDone) return {};
  head_ = parser_.TakeHead();
  if (state_ == State::kHead) return BeginBody();
  return Finish(head_->fields().empty() ? Type::kData : Type::kTrailers);
}

// RFC 9112 §6.3.
MessageReader::Event MessageReader::BeginBody() {
  envelope_ = parser_.envelope();
  const std::optional<uint64_t> length = head_->control().content_length;
  // RFC 9110 §9.3.6.
  if (may_tunnel_ && head_->status() == 200) {
    if (envelope_.chunked) head_->control().content_length = 0;
    head_->control().status = 101;
    head_->control().upgrade = head_->Store(kConnectUpgrade);
    return Finish(Type::kHead);
  }
  if (head_->interim()) {
    if (head_->status() == 101) {
      if (may_switch_) return Finish(Type::kHead);
      return Fail(Failure::BadResponse("the application switched protocols without being asked"));
    }
    parser_ = HeadParser(kind_, HeadParser::Section::kHead);
  } else if (kind_ == MessageKind::kResponse && IsBodiless(head_->status(), no_body_)) {
    return Finish(Type::kHead);
  } else if (envelope_.chunked) {
    state_ = State::kChunkFraming;
  } else if (length.value_or(0) > 0) {
    remaining_ = length.value_or(0);
    state_ = State::kSized;
  } else if (length || kind_ == MessageKind::kRequest) {
    return Finish(Type::kHead);
  } else {
    envelope_.keep_alive = false;
    state_ = State::kUntilClose;
  }
  return {.type = Type::kHead};
}

MessageReader::Event MessageReader::ReadChunkFraming(Chain& input) {
  std::string_view bytes = input.front();
  const ChunkFraming::Result result = chunk_.Feed(bytes);
  input.Drop(input.front().size() - bytes.size());
  if (result == ChunkFraming::Result::kMalformed) {
    return Fail(Malformed(kind_, "a chunk's framing is not valid"));
  }
  if (result == ChunkFraming::Result::kChunk) {
    remaining_ = chunk_.size();
    state_ = remaining_ > 0 ? State::kChunkData : State::kTrailers;
    if (remaining_ == 0) parser_ = HeadParser(kind_, HeadParser::Section::kTrailers);
  }
  return {};
}

// RFC 9112 §8.
MessageReader::Event MessageReader::ReadEnd() {
  if (state_ == State::kUntilClose) return Finish(Type::kData);
  if (kind_ == MessageKind::kRequest) return Fail(Failure::BadRequest("the request is incomplete"));
  return Fail({ErrorType::kHttpResponseIncomplete, 502,
               "the application closed the connection in the middle of its response"});
}

MessageReader::Event MessageReader::Finish(Type type, size_t size) {
  state_ = State::kDone;
  return {.type = type, .end = true, .size = size};
}

MessageReader::Event MessageReader::Fail(const Failure& failure) {
  state_ = State::kFailed;
  failure_ = failure;
  return {.type = Type::kFailed};
}

}  // namespace outrider::http1
