#pragma once

#include <cstdint>
#include <optional>

#include "proxy/buffer/free_list.h"
#include "proxy/event/timer.h"
#include "proxy/net/input_gathering.h"
#include "proxy/net/memory_account.h"
#include "proxy/net/transport.h"

namespace outrider {

// What a transport needs only while it moves much, is held up, or lingers.
struct Transport::Activity final : BusySocket, FreeListed<Activity> {
  explicit Activity(Transport& owner);
  ~Activity();

  int64_t Measure() override;

  Transport& transport;
  Timer progress_timer;
  std::optional<InputGathering> gathering;
  int64_t socket_bytes = 0;  // When last measured.
  int unacknowledged = -1;   // In the kernel, at the last check of progress.
  uint8_t idle_checks = 0;
  uint8_t linger_checks = 0;
};

}  // namespace outrider
