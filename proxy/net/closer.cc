#include "proxy/net/closer.h"

#include <chrono>
#include <cstdint>
#include <utility>

#include "proxy/net/transfer.h"
#include "proxy/net/transport.h"

namespace outrider {
namespace {

// A lingering close ends after one such interval of silence with everything acknowledged, or when
// the peer has taken nothing for that long.
constexpr Duration kLingerInterval = std::chrono::seconds(1);
constexpr Duration kLingerTimeout = std::chrono::seconds(30);

// The peer of an aborted transport is waiting to hear of it.
constexpr Duration kAbortInterval = std::chrono::milliseconds(20);

}  // namespace

void Closer::DiscardInput(Transport& transport) {
  if (transport.broken_ && lingering_) return transport.Close();
  TransportReader& reader = transport.reader_;
  Chain& input = transport.input();
  input.Clear();
  for (uint32_t left = transport.io_.options.buffer.reads_per_turn;
       reader.readable() && !reader.socket_ended(); --left) {
    if (left == 0) return transport.io_.loop.Schedule(transport.work().read_task, TaskClass::kBulk);
    if (!reader.Receive(transport, input, Transport::kUnlimited)) return;
    input.Clear();
    heard_ = true;
  }
  if (reader.socket_ended() && lingering_ && transport.IsDelivered()) transport.Close();
}

void Closer::OnFlushed(Transport& transport) {
  if (lingering_) return;
  if (transport.broken_) return transport.Close();
  TransportWriter& writer = transport.writer_;
  // A reset would discard what the kernel still holds. A close would not, but those bytes would no
  // longer be counted, nor hold up a drain.
  const bool may_hold_much = transport.is_busy() || writer.resets_on_close();
  const bool over =
      aborts_ ? transport.IsDelivered()
              : transport.reader_.socket_ended() && (!may_hold_much || transport.IsDelivered());
  if (writer.output_ended() && (!over || writer.resets_on_close()))
    writer.SendFin(transport.fd_.get());
  if (over) return transport.Close();
  lingering_ = true;
  transport.transfer().WatchProgress();
}

Duration Closer::check_interval() const { return aborts_ ? kAbortInterval : kLingerInterval; }

void Closer::Check(Transport& transport, bool delivered, Duration stalled) {
  const bool heard = std::exchange(heard_, false);
  if ((delivered && (!heard || aborts_)) || stalled >= kLingerTimeout) transport.Close();
}

}  // namespace outrider
