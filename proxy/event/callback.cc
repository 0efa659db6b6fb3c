#include "proxy/event/callback.h"

#include <atomic>

namespace outrider {

decltype(Callback::functions_) Callback::functions_;

uint16_t Callback::Register(Function function) {
  static std::atomic<uint16_t> count = 0;
  const uint16_t index = count++;
  functions_.at(index) = function;
  return index;
}

}  // namespace outrider
