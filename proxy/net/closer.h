#pragma once

#include "api/options.h"

namespace outrider {

class Transport;

// Closes a Transport so that the peer gets all its output. Closing a socket with input unread would
// reset it, and so discard what the kernel has yet to deliver. So while the output is flushed, and
// for a time afterwards, this lingers: it reads and discards the input. `transport` is always the
// one that it is part of.
class Closer {
 public:
  Closer() = default;
  // One that `aborts` ends with a reset, once the output has been delivered.
  explicit Closer(bool aborts) : aborts_(aborts) {}

  bool aborts() const { return aborts_; }
  bool lingering() const { return lingering_; }

  void DiscardInput(Transport& transport);
  // The kernel has taken the last of the output.
  void OnFlushed(Transport& transport);

  // While it is lingering, `Check` is to be called at this interval.
  Duration check_interval() const;
  // `stalled` is how long the peer has taken nothing.
  void Check(Transport& transport, bool delivered, Duration stalled);

 private:
  bool aborts_ = false;
  bool lingering_ = false;
  bool heard_ = false;  // Input has come since the last check.
};

}  // namespace outrider
