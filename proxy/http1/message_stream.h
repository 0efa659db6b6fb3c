#pragma once

#include <algorithm>
#include <cstddef>

#include "proxy/http/stream.h"
#include "proxy/http1/message_reader.h"
#include "proxy/http1/message_writer.h"
#include "proxy/net/output_credit.h"
#include "proxy/net/transport.h"

namespace outrider::http1 {

// What a stream is in both roles: one message read from a transport, and one written to it.
class MessageStream : public Stream {
 public:
  void SendData(Chain& from, size_t size, bool end) final;
  void SendTrailers(const Head& trailers) final;
  size_t Credit() final { return credit_.Get(transport_, extra_credit()); }
  bool TakesPiped() const final { return transport_.takes_unseen() && writer_.unframed(); }
  bool TakesFileRanges() const final { return transport_.takes_unseen(); }
  size_t held() const final { return transport_.held(); }
  void Resume() final { transport_.ResumeInput(); }

  // For the connection, from the transport's calls of the same names.
  size_t InputWanted();
  uint64_t PipeableInput() const {
    return handler_ != nullptr ? std::min(handler_->Pipeable(), reader_.unframed_bytes()) : 0;
  }
  void OnWritable();

  // Passes on what the input holds, or discards it when there is no handler.
  void Read(bool input_ended);

  // Tells the handler, if there still is one.
  virtual void Fail(const Failure& failure);

  size_t held_besides_transport() const {
    return reader_.held() + (handler_ != nullptr ? handler_->held() : 0);
  }

  const MessageReader& reader() const { return reader_; }
  const MessageWriter& writer() const { return writer_; }
  bool closed() const { return closed_; }

 protected:
  MessageStream(Transport& transport, MessageKind reads) : transport_(transport), reader_(reads) {}
  ~MessageStream() = default;

  virtual void OnHeadRead(HeadPtr head, bool end) = 0;
  // Body bytes that may wait beyond the transport's `queue_limit`.
  virtual size_t extra_credit() const = 0;

  void Flush() { transport_.Flush(OutputCredit::kBatchSize); }

  Transport& transport_;
  Handler* handler_ = nullptr;  // Null before a request's head, and after `Close`.
  MessageReader reader_;
  MessageWriter writer_;
  bool closed_ = false;

 private:
  OutputCredit credit_;
};

}  // namespace outrider::http1
