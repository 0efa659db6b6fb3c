#pragma once

#include "proxy/buffer/chain.h"

namespace outrider {

struct WriteResult {
  int error = 0;      // The errno that ends the connection.
  bool full = false;  // The socket takes no more until it is reported writable.
  bool moved = false;
};

// Makes one system call to write from the front of `from`, which is not empty, and drops what the
// kernel took. `more` lets the kernel hold a last, partial segment for the next write.
WriteResult WriteSome(int fd, Chain& from, bool more);

// The same for at most `size` bytes, in a socket whose unsent bytes must be kept few. The kernel
// would add later writes to these, up to 64 KiB, without a look at TCP_NOTSENT_LOWAT.
WriteResult WritePiece(int fd, Chain& from, size_t size);

// Whether the next write is a sendfile with bytes to come behind it. That call cannot be told of
// them, so only a cork keeps it from sending a segment of its own.
bool NeedsCork(const Chain& from, bool more);
// Taking it out sends what was held.
void SetCork(int fd, bool corked);

}  // namespace outrider
