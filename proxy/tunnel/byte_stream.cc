#include "proxy/tunnel/byte_stream.h"

namespace outrider {

ByteStream::ByteStream(Transport& transport) : transport_(transport) {
  transport_.SetHandler(*this, Protocol::kTcp);
}

Stream& ByteStream::Switch(Stream::Handler& next, Protocol protocol) {
  handler_ = &next;
  end_delivered_ = false;  // A handler that has only held the stream leaves its end to the next.
  transport_.SetHandler(*this, protocol);
  if (protocol == Protocol::kTcp) transport_.ResetUnlessEnded();
  if (transport_.has_news()) transport_.ResumeInput();
  return *this;
}

void ByteStream::SendData(Chain& from, size_t size, bool end) {
  const size_t batch_size = OutputCredit::BatchSizeFor(from, size);
  transport_.output().MoveFrom(from, size);
  transport_.Flush(batch_size);
  if (end) transport_.EndOutput();
}

void ByteStream::Close(uint32_t reset_code) {
  handler_ = nullptr;
  if (reset_code != 0) return transport_.Abort();
  transport_.Shutdown();
}

void ByteStream::Fail(const Failure& failure) {
  if (handler_ != nullptr) handler_->OnFailure(failure);
}

size_t ByteStream::InputWanted() { return handler_ != nullptr ? handler_->Wanted() : 0; }

void ByteStream::OnInput() {
  Chain& input = transport_.input();
  if (handler_ == nullptr || end_delivered_) return;
  end_delivered_ = transport_.input_ended();
  if (!input.empty() || end_delivered_) handler_->OnData(input, input.size(), end_delivered_);
}

void ByteStream::OnWritable() {
  if (credit_.Restore(transport_) && handler_ != nullptr) handler_->OnCredit();
}

}  // namespace outrider
