#pragma once

#include <cstddef>

#include "proxy/event/list.h"
#include "proxy/http2/send_window.h"
#include "proxy/http2/stream.h"

namespace outrider::http2 {

class Connection;

// Shares a connection's output and its send window among the streams that have data, a frame for
// each in turn, and gathers those frames into writes of `http2.write_coalesce_size`. `connection`
// is always the one that it is part of.
class SendQueue {
 public:
  // Of the connection.
  SendWindow& window() { return window_; }
  // Streams that have data and window for it, in turn; and those whose handlers wait for credit.
  List<Stream, SendableTag>& sendable() { return sendable_; }
  List<Stream, StarvedTag>& starved() { return starved_; }
  bool has_waiters() const { return !sendable_.empty() || !starved_.empty(); }

  // Whether to send on `window` now, with that many bytes waiting. If it holds data back from a
  // window that is not empty, it has the connection woken.
  static bool MaySend(Connection& connection, SendWindow& window, size_t queued);

  // Whether a frame of that size can skip the queue.
  bool MayWriteAtOnce(const Connection& connection, size_t size) const;
  // What could be sent at once: the window, unless the socket is taking nothing.
  size_t SendableNow(const Connection& connection) const;
  // Whether it has no stream that could send if only the socket took more.
  bool IsBlocked(const Connection& connection) const;

  // Writes frames until the windows, the data or the socket's room run out.
  void Write(Connection& connection);
  void OfferCredit();

 private:
  static size_t BatchRoom(const Connection& connection);

  List<Stream, SendableTag> sendable_;
  List<Stream, StarvedTag> starved_;
  SendWindow window_;
};

}  // namespace outrider::http2
