#include "proxy/http1/message_stream.h"

#include <algorithm>

namespace outrider::http1 {
namespace {

// Each write may have to wake the peer, so several reads go into one; but no more than stay in the
// processor's cache.
constexpr size_t kWriteBatchSize = size_t{320} << 10;

}  // namespace

void MessageStream::SendData(Chain& from, size_t size, bool end) {
  // A pipe takes a call of its own anyway, and there are few to go round.
  const bool piped = size > 0 && from.begin().piped();
  writer_.WriteData(from, size, end, transport_.output());
  transport_.Flush(piped ? 0 : kWriteBatchSize);
}

void MessageStream::SendTrailers(const Head& trailers) {
  writer_.WriteTrailers(trailers, transport_.output());
  Flush();
}

void MessageStream::Flush() { transport_.Flush(kWriteBatchSize); }

size_t MessageStream::Credit() {
  const size_t limit = kOutputLimit + extra_credit();
  const size_t credit = limit - std::min(limit, transport_.backlog());
  starved_ = starved_ || credit == 0;
  return starved_ ? 0 : credit;
}

size_t MessageStream::InputWanted() {
  // After the message, one more read shows a close or the next request.
  if (reader_.done()) return transport_.input().empty() ? Transport::kUnlimited : 0;
  if (handler_ == nullptr) return Transport::kUnlimited;
  const size_t wanted = handler_->Wanted();
  return reader_.in_head() && wanted > 0 ? Transport::kUnlimited : wanted;
}

void MessageStream::OnWritable() {
  if (!starved_ || transport_.backlog() > kOutputLimit / 2 + extra_credit()) return;
  starved_ = false;
  if (handler_ != nullptr) handler_->OnCredit();
}

void MessageStream::Read(bool input_ended) {
  using Type = MessageReader::Event::Type;
  const Options::Http& options = transport_.io().options.http;
  Chain& input = transport_.input();
  while (!reader_.done()) {
    const MessageReader::Event event =
        reader_.Next(input, input_ended, {options.max_header_bytes, options.max_headers});
    switch (event.type) {
      case Type::kNeedsInput:
        return;
      case Type::kFailed:
        return Fail(reader_.failure());
      case Type::kHead:
        if (!closed_) OnHeadRead(reader_.TakeHead(), event.end);
        break;
      case Type::kData:
        if (handler_ != nullptr) {
          handler_->OnData(input, event.size, event.end);
        } else {
          input.Drop(event.size);
        }
        break;
      case Type::kTrailers:
        if (handler_ != nullptr) handler_->OnTrailers(reader_.TakeHead());
        break;
    }
  }
}

void MessageStream::Fail(const Failure& failure) {
  if (handler_ != nullptr) handler_->OnFailure(failure);
}

}  // namespace outrider::http1
