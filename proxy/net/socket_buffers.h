#pragma once

#include <cstddef>
#include <cstdint>

namespace outrider {

// Keeps the kernel's buffers for one socket within a transfer's allowance (see BufferLender). Left
// to itself, the kernel lets each grow to megabytes, which the container pays for. This remembers
// what it has set, in powers of two, and makes a system call only when that must change.
class SocketBuffers {
 public:
  // Gives a new TCP socket small buffers that can still grow. Accepted sockets inherit them.
  static void StartSmall(int fd);

  struct Reading {
    size_t allowance;
    size_t wanted;  // What would be enough for the pace at which the bytes are read.
    bool held_up;   // Reading has had to wait for whoever takes the bytes.
    bool steady;    // It has gone on for a whole period without that.
  };

  // Returns the bytes that the peer may now have waiting in the socket.
  size_t LimitReceiving(int fd, const Reading& reading);
  void LimitSending(int fd, size_t allowance);

 private:
  void Unlock(int fd) const;
  bool send_buffer_locked() const;

  // Base-two logarithms of the sizes. Zero while the kernel sizes the buffer.
  uint8_t receive_ = 0;
  uint8_t send_ = 0;
};

}  // namespace outrider
