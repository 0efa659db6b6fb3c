#pragma once

#include <algorithm>
#include <cstddef>

#include "proxy/buffer/chain.h"
#include "proxy/net/transport.h"

namespace outrider {

// Paces a source that has a transport's output to itself.
class OutputCredit {
 public:
  // Each write may have to wake the peer, so several reads go into one; but no more than stay in
  // the processor's cache.
  static constexpr size_t kBatchSize = size_t{320} << 10;

  // For the first `size` bytes of `from`. A pipe takes a call of its own anyway, and there are few
  // to go round.
  static size_t BatchSizeFor(const Chain& from, size_t size) {
    return size > 0 && from.begin().piped() ? 0 : kBatchSize;
  }

  // How many more bytes the source may add, if `extra` may wait beyond the limit. Zero stays until
  // `Restore` returns true.
  size_t Get(const Transport& transport, size_t extra = 0) {
    const size_t limit = transport.queue_limit() + extra;
    const size_t credit = limit - std::min(limit, transport.backlog());
    starved_ = starved_ || credit == 0;
    return starved_ ? 0 : credit;
  }

  // Whether the source was paused, and may now go on.
  bool Restore(const Transport& transport, size_t extra = 0) {
    if (!starved_ || transport.backlog() > transport.queue_limit() / 2 + extra) return false;
    starved_ = false;
    return true;
  }

 private:
  bool starved_ = false;
};

}  // namespace outrider
