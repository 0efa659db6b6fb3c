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

}  // namespace outrider
