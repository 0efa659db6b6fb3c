#pragma once

#include <cstddef>

#include "proxy/http/stream.h"
#include "proxy/http1/message_reader.h"
#include "proxy/http1/message_writer.h"
#include "proxy/net/transport.h"

namespace outrider::http1 {

// What a stream is in both roles: one message read from a transport, and one written to it.
class MessageStream : public Stream {
 public:
  // Output that may wait for the socket before the source is paused.
  static constexpr size_t kOutputLimit = size_t{384} << 10;

  void SendData(Chain& from, size_t size, bool end) final;
  void SendTrailers(const Head& trailers) final;
  size_t Credit() final;
  bool TakesPiped() const final { return transport_.takes_piped() && writer_.unframed(); }
  void Resume() final { transport_.ResumeInput(); }

  // For the connection, from the transport's calls of the same names.
  size_t InputWanted();
  uint64_t PipeableInput() const {
    return handler_ != nullptr && handler_->TakesPiped() ? reader_.unframed_bytes() : 0;
  }
  void OnWritable();

  // Passes on what the input holds, or discards it when there is no handler.
  void Read(bool input_ended);

  // Tells the handler, if there still is one.
  virtual void Fail(const Failure& failure);

  const MessageReader& reader() const { return reader_; }
  const MessageWriter& writer() const { return writer_; }
  bool closed() const { return closed_; }

 protected:
  MessageStream(Transport& transport, MessageKind reads) : transport_(transport), reader_(reads) {}
  ~MessageStream() = default;

  virtual void OnHeadRead(HeadPtr head, bool end) = 0;
  // Body bytes that may wait beyond `kOutputLimit`.
  virtual size_t extra_credit() const = 0;

  void Flush();

  Transport& transport_;
  Handler* handler_ = nullptr;  // Null before a request's head, and after `Close`.
  MessageReader reader_;
  MessageWriter writer_;
  bool closed_ = false;

 private:
  bool starved_ = false;
};

}  // namespace outrider::http1
