#pragma once

#include <cstddef>
#include <cstdint>

#include "proxy/buffer/chain.h"
#include "proxy/http/head.h"

namespace outrider::http1 {

// Writes one request, or one response and its interim heads, choosing the framing.
class MessageWriter {
 public:
  // What the request said about how it may be answered.
  struct Asker {
    HttpVersion version = HttpVersion::k11;
    bool head_request = false;
  };

  // `end` says that no body follows; `keep_alive`, that the connection may serve again.
  void WriteRequest(const Head& head, bool end, bool keep_alive, Chain& out);
  void WriteResponse(const Head& head, bool end, bool keep_alive, Asker asker, Chain& out);

  void WriteData(Chain& from, size_t size, bool end, Chain& out);
  // Ends the message. Only chunked framing can carry the fields themselves.
  void WriteTrailers(const Head& trailers, Chain& out);

  // Writes one byte of a response ahead of its time, if one is certain to come next: of the status
  // line's version, or a zero in front of a chunk's size. It changes nothing that the client reads,
  // but a client that has left answers it with a reset.
  void WriteAhead(Chain& out);

  // Whether a final head has been written.
  bool begun() const { return framing_ != Framing::kUndecided; }
  bool ends_with_close() const { return framing_ == Framing::kUntilClose; }
  // Whether the body goes out with no framing inside it.
  bool unframed() const { return framing_ == Framing::kSized || ends_with_close(); }
  bool done() const { return done_; }

 private:
  enum class Framing : uint8_t { kUndecided, kNoBody, kSized, kChunked, kUntilClose };

  Framing framing_ = Framing::kUndecided;
  uint8_t ahead_ = 0;  // Bytes that `WriteAhead` has written since the last head or chunk.
  bool done_ = false;
};

}  // namespace outrider::http1
