#include "proxy/http1/message_stream.h"

namespace outrider::http1 {

void MessageStream::SendData(Chain& from, size_t size, bool end) {
  const size_t batch_size = OutputCredit::BatchSizeFor(from, size);
  writer_.WriteData(from, size, end, transport_.output());
  transport_.Flush(batch_size);
}

void MessageStream::SendTrailers(const Head& trailers) {
  writer_.WriteTrailers(trailers, transport_.output());
  Flush();
}

size_t MessageStream::InputWanted() {
  // After the message, one more read shows a close or the next request.
  if (reader_.done()) return transport_.input().empty() ? Transport::kUnlimited : 0;
  if (handler_ == nullptr) return Transport::kUnlimited;
  const size_t wanted = handler_->Wanted();
  return reader_.in_head() && wanted > 0 ? Transport::kUnlimited : wanted;
}

void MessageStream::OnWritable() {
  if (credit_.Restore(transport_, extra_credit()) && handler_ != nullptr) handler_->OnCredit();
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
