#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proxy/event/list.h"
#include "proxy/event/timer.h"
#include "proxy/http2/buffer_budget.h"
#include "proxy/http2/field_block_reader.h"
#include "proxy/http2/flood_guard.h"
#include "proxy/http2/frame_reader.h"
#include "proxy/http2/hpack/encoder.h"
#include "proxy/http2/receive_window.h"
#include "proxy/http2/send_queue.h"
#include "proxy/http2/settings_exchange.h"
#include "proxy/http2/stream.h"
#include "proxy/net/transport.h"

namespace outrider::http2 {

// Applications close a connection that resets too many streams, with all else that it carries; a
// strict guard allows this many in 30 s. So we never have more open than we could still reset.
inline constexpr uint32_t kMaxUpstreamResets = 200;

// What a connection is in both roles: it gives each frame to its stream, and answers those that are
// about the connection itself.
class Connection : private Transport::Handler {
 protected:
  // Becomes the handler of `transport`, which outlives it, and sends the preface.
  Connection(Transport& transport, Role role);
  ~Connection();

  // A field block for the first unused id, or a higher one. Returns its stream, or null to drop it.
  virtual Stream* OnStreamBegun(uint32_t id) = 0;
  virtual void OnGoaway(uint32_t last_stream, ErrorCode code) = 0;
  // The peer has passed a limit: sends GOAWAY, and lets the open streams finish.
  virtual void OnFlood(const Error& reason) = 0;
  // All the input so far has been dealt with.
  virtual void OnInputRead() = 0;
  virtual void OnStreamRemoved() = 0;
  virtual void OnReset(bool /*sent*/, ErrorCode /*code*/) {}
  // What a stream is told when the connection has gone.
  virtual Failure LossOf(const Stream& stream) const = 0;
  // The last call.
  virtual void OnEnded() = 0;

  const Options::Http2& options() const { return transport_.io().options.http2; }
  BufferLender& lender() const { return transport_.io().memory.lender(); }
  MonotonicTime now() const { return transport_.io().loop.now(); }

  void Count(FloodGuard::Waste waste) { guard_.Count(waste, options(), now()); }

  // The output, for a frame that leaves with the next flush.
  Chain& Output();

  // Whether frames that need no window, such as heads and the answers to PINGs, have piled up.
  bool output_congested() const;

  bool HasUnsentData() const;

  Stream& AddStream(uint32_t id);
  // A copy, since dealing with one may remove any.
  std::vector<Stream*> AllStreams() const;

  void WriteReset(uint32_t id, ErrorCode code);
  // `last_stream` can only fall from one call to the next (RFC 9113 §6.8).
  void SendGoaway(uint32_t last_stream, const Error& reason);
  // A connection error: says why, fails every stream, and closes.
  void Fail(const Error& error);
  // The same from inside a handler's call: the streams fail once the transport has closed.
  void Abort(const Error& error);

  void AdoptPeerSettings(const PeerSettings& settings);
  // Sends SETTINGS if the options now call for others.
  void Reconfigure();
  // Sends SETTINGS that change nothing, unless others are yet to be acknowledged.
  void RequestAcknowledgement();
  // What the options allow.
  uint32_t own_stream_limit() const;

  Transport& transport_;
  const Role role_;
  bool peer_spoke_ = false;  // Its first SETTINGS has come.
  uint32_t blocks_read_ = 0;
  FrameReader reader_;
  PeerSettings peer_;
  BufferBudget budget_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<Stream>> streams_;
  SettingsExchange settings_;
  uint32_t open_streams_ = 0;     // In the sense of §5.1.2.
  uint32_t counted_streams_ = 0;  // Those, and closed ones that still hold bytes.
  uint32_t highest_stream_ = 0;
  uint32_t goaway_stream_ = kMaxStreamId;

 private:
  friend class SendQueue;
  friend class Stream;

  size_t InputWanted() final;
  uint64_t PromisedInput() final;
  void OnInput() final;
  void OnWritable() final;
  void OnClosed() final;

  bool HoldsMoreThanInvited() const;
  HeadLimits head_limits() const {
    const Options::Http& http = transport_.io().options.http;
    return {http.max_header_bytes, http.max_headers};
  }
  bool ReadFrames();
  void ReadStreams();
  bool AwaitsLargeBlock() const;
  void Yield();
  void Calm();
  void OnFrame(const Frame& frame);
  void OnData(const Frame& frame);
  void OnHeaders(const Frame& frame);
  void ReadPartialBlock();
  void FailToRead(const Error& error);
  void OnStreamFrame(const Frame& frame);
  void OnSettings(const Frame& frame);
  void OnSettingsAck();
  void ShiftReceiveWindows(int64_t change);
  void OnWindowUpdate(uint32_t increment);
  bool IsIdle(uint32_t id) const { return id > highest_stream_ || id % 2 == 0; }
  Stream* Find(uint32_t id) const;
  void GrantWindow();

  void WriteHead(uint32_t id, const Head& head, bool end);
  [[nodiscard]] bool Grant(SendWindow& window, int64_t change);
  void Remove(Stream& stream);

  // Has every stream look at its deadlines, no later than that.
  void WakeBy(MonotonicTime time);
  void OnWake();

  FieldBlockReader blocks_;
  hpack::Encoder encoder_;
  FloodGuard guard_;
  Timer wake_timer_;
  SendQueue send_queue_;
  List<Stream, ReadableTag> readable_;
  ReceiveWindow receive_window_{kDefaultWindowSize};
  uint32_t highest_reset_ = 0;  // Frames for closed streams up to here may have crossed our reset.
  uint32_t run_start_ = 1;      // No id from here to the highest has been skipped.
  uint32_t first_window_;       // What the lender allowed when the budget was last configured.
  bool input_paused_ = false;
  bool yielded_ = false;           // Input is left for a later turn.
  bool saw_hasty_cancel_ = false;  // In the input being read.
  bool calmed_ = false;            // The peer has been told of a limit that it passed.
};

}  // namespace outrider::http2
