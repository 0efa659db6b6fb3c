#pragma once

namespace outrider {

class Transport;

// The writing side of a Transport: it encrypts the output and hands it to the kernel in as few
// calls and segments as it can. `transport` is always the one that it is part of.
class TransportWriter {
 public:
  bool writable() const { return writable_; }
  // Whether the handler has ended the output, and whether the FIN behind it has gone out.
  bool output_ended() const { return output_ended_; }
  bool fin_sent() const { return fin_sent_; }
  bool resets_on_close() const { return resets_on_close_; }

  void OnWritable() { writable_ = true; }

  // Writes until the output is empty or the socket is full. With `more`, the kernel may hold the
  // last, partial segment for the next write of this turn.
  void Write(Transport& transport, bool more = false);

  // For the end of a turn: writes all that the handler has, and has the kernel hold nothing back.
  void Flush(Transport& transport);

  // See the transport's methods of these names.
  void EndOutput(Transport& transport);
  void ResetUnlessEnded(int fd);

  void SendFin(int fd);

 private:
  void WriteUrgent(Transport& transport);

  bool writable_ : 1 = true;
  bool output_ended_ : 1 = false;
  bool fin_sent_ : 1 = false;
  bool tail_held_ : 1 = false;  // The kernel may be holding the tail of a write for the next.
  bool corked_ : 1 = false;     // The same by TCP_CORK, until the end of the turn.
  bool resets_on_close_ : 1 = false;
};

}  // namespace outrider
