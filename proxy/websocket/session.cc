#include "proxy/websocket/session.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "proxy/log/log.h"

namespace outrider::websocket {
namespace {

// Bytes into and out of zlib, after which other work gets a turn. A step costs at least this many.
constexpr size_t kWorkPerTurn = size_t{64} << 10;
constexpr size_t kWorkPerStep = 256;

// With context takeover, waking zlib costs a pass over the window, so it waits for this silence.
constexpr Duration kHibernateAfter = std::chrono::seconds(1);

size_t FrameTypeIndex(Opcode opcode) {
  const auto number = static_cast<size_t>(opcode);
  return opcode < Opcode::kClose ? number : number - 5;
}

size_t CloseCodeIndex(CloseCode code) {
  const auto number = static_cast<size_t>(code);
  return number < 3000 ? number - 1000 : kCloseCodeNames.size() - (number < 4000 ? 2 : 1);
}

}  // namespace

Session::Compression::Compression(Session& session, const DeflateTerms& terms)
    : compressor(terms.server, terms.level),
      decompressor(terms.client, session.options().max_message_size),
      task(TaskName::kCompression, Callback::To<&Session::ResumeTranscoding>(&session)),
      idle_timer(session.io().loop.timers(),
                 Callback::To<&Session::HibernateCompression>(&session)) {}

Transcoder& Session::Compression::From(Side side) {
  if (side == Side::kDownstream) return decompressor;
  return compressor;
}

Session::Session(Owner& owner, Stats& stats, std::optional<DeflateTerms> offer, Head& response)
    : Tunnel(owner), extensions_(AgreedExtensions(response)), stats_(stats) {
  if (offer && extensions_ == Extensions::kNone) {
    AcceptDeflateOffer(*offer, response);
    terms_ = offer;
  }
  stats_.open.Add(1);
  stats_.opened.Add();
  OnOptionsChanged();
}

void Session::OnOptionsChanged() {
  if (!options().ping_interval) return keep_alive_.reset();
  if (!keep_alive_) keep_alive_ = std::make_unique<KeepAlive>(*this);
  keep_alive_->SetTimer();
}

void Session::Drain(MonotonicTime deadline) {
  if (deadline == kNever && !closing_) return;
  closing().Drain(deadline);
  if (closing_->idle()) closing_.reset();
}

// The peers' frames.

size_t Session::WantedFrom(Side side) {
  if (flow(side) != nullptr && flow(side)->paused) return 0;
  // What comes now is dropped, and a reply must not wait for the other side to read.
  if (peer(side).said_all || peer(Opposite(side)).close_sent) return BlockPool::kMaxCapacity;
  return Tunnel::WantedFrom(side);
}

uint64_t Session::PipeableFrom(Side side) const {
  if (flow(side) == nullptr || flow(side)->mode != Flow::Mode::kPass) return 0;
  return std::min(flow(side)->reader.unread(), Tunnel::PipeableFrom(side));
}

// All of it is put down to the client, whose stream is the one to be shed.
size_t Session::HeldFrom(Side side) const {
  size_t held = Tunnel::HeldFrom(side);
  if (side == Side::kUpstream) return held;
  for (const std::unique_ptr<Flow>& each : flows_) held += each ? each->held.size() : 0;
  if (compression_) held += compression_->compressor.held() + compression_->decompressor.held();
  return held;
}

void Session::OnDataFrom(Side side, Chain& from, size_t size, bool end) {
  stats_.received[Index(side)].bytes.Add(size);
  if (keep_alive_) keep_alive_->NoteAlive(side);
  if (flow(side) == nullptr) flows_[Index(side)] = std::make_unique<Flow>();
  Flow& source = *flow(side);
  source.ended = end;
  if (source.held.empty() && !source.paused) {
    source.held.MoveFrom(from, Follow(side, from, size));
  } else {
    source.held.MoveFrom(from, size);
    if (!source.paused) FollowHeld(side);
  }
  Settle();
}

void Session::OnCreditFrom(Side side) {
  if (keep_alive_) keep_alive_->NoteAlive(side);
  if (const Flow* source = flow(Opposite(side)); source != nullptr && source->paused) {
    return io().loop.Schedule(compression_->task, TaskClass::kBulk);
  }
  Tunnel::OnCreditFrom(side);
}

void Session::OnFailureFrom(Side side, const Failure& /*failure*/) {
  // What the application sent before it failed is still the client's.
  while (side == Side::kUpstream && flow(side) != nullptr && flow(side)->paused) FollowHeld(side);
  peer(side).ended = true;
  if (Owes(Opposite(side))) SendOwed(Opposite(side));
  CountClose(side, CloseCode::kAbnormal);
  Finish();
}

// Deals with the first `size` bytes of `from`, and returns how many of them it has left there.
// Frames that pass as they are go on together.
size_t Session::Follow(Side side, Chain& from, size_t size) {
  using Result = FrameReader::Result;
  Flow& source = *flow(side);
  const bool client = side == Side::kDownstream;
  const FrameReader::Rules rules = {client, client && terms_ ? Extensions::kDeflate : extensions_};
  size_t passing = 0;
  size_t work = 0;
  const auto pass = [&] {
    Send(Opposite(side), from, passing);
    size -= std::exchange(passing, 0);
  };
  const auto drop = [&](size_t count) {
    pass();
    from.Drop(count);
    size -= count;
  };
  while (!peer(side).said_all) {
    if (source.mode == Flow::Mode::kTranscode) {
      size -= Transcode(side, from, size, work);
      if (source.mode == Flow::Mode::kTranscode) return size;
      continue;
    }
    const size_t payload = source.reader.Advance(size - passing);
    if (source.mode == Flow::Mode::kPass) {
      passing += payload;
    } else {
      drop(payload);
    }
    if (passing == size) break;
    if (Owes(Opposite(side))) {
      pass();
      SendOwed(Opposite(side));
    }

    FrameStart start;
    const std::string_view front = from.front().substr(0, size);
    Result result =
        source.reader.Start(front.substr(std::min(passing, front.size())), rules, start);
    if (result == Result::kNeedsInput) {
      pass();
      std::array<char, FrameReader::kMaxStartSize> gathered;
      result = source.reader.Start({gathered.data(), std::min(size, from.CopyTo(gathered))}, rules,
                                   start);
    }
    if (result == Result::kNeedsInput) break;
    if (result == Result::kMalformed) {
      Expel(side, {CloseCode::kProtocolError, start.fault});
      break;
    }
    source.mode = Consider(side, start);
    if (source.mode == Flow::Mode::kPass) {
      passing += start.size;
    } else {
      drop(start.size);
    }
  }
  pass();
  if (peer(side).said_all) drop(size);
  return size;
}

void Session::FollowHeld(Side side) {
  flow(side)->paused = false;
  Follow(side, flow(side)->held, flow(side)->held.size());
}

Session::Flow::Mode Session::Consider(Side side, const FrameStart& start) {
  using enum Flow::Mode;
  const FrameHeader& header = start.header;
  stats_.received[Index(side)].frames[FrameTypeIndex(header.opcode)].Add();
  if (!allowance_.Admit(side, header, options().max_received_frame_rate, io().loop.now())) {
    ExpelAt(Limit::kWebSocketFrameRate, side);
    return kDrop;
  }
  if (header.control()) return PassesControl(side, start) ? kPass : kDrop;
  if (peer(Opposite(side)).close_sent) return kDrop;
  if (terms_ && !compression_) compression_ = std::make_unique<Compression>(*this, *terms_);
  const bool transcoded = terms_ && compression_->From(side).Begin(header);
  const bool inflated = transcoded && side == Side::kDownstream;
  if (!inflated && flow(side)->reader.message_size() > options().max_message_size) {
    ExpelAt(Limit::kWebSocketMessageSize, side);
    return kDrop;
  }
  return transcoded ? kTranscode : kPass;
}

bool Session::PassesControl(Side side, const FrameStart& start) {
  Peer& sink = peer(Opposite(side));
  const bool open = !sink.close_sent;
  if (start.header.opcode == Opcode::kClose) {
    CountClose(side, start.close_code());
    peer(side).said_all = true;
    stream(side).Resume();
    if (closing_ && closing_->leaving()) return false;
    sink.close_sent = true;
  } else if (start.header.opcode == Opcode::kPong && keep_alive_) {
    return open && !keep_alive_->IsOurs(start.control_payload());
  }
  return open;
}

// Goes on with the current frame until it ends, needs input or must pause. Returns how many of the
// `size` bytes it took.
size_t Session::Transcode(Side side, Chain& from, size_t size, size_t& work) {
  using enum Transcoder::Result;
  Flow& source = *flow(side);
  size_t taken = 0;
  Transcoder::Result result = kHasMore;
  while (result == kHasMore) {
    if (work >= kWorkPerTurn) {
      source.paused = true;
      io().loop.Schedule(compression_->task, TaskClass::kBulk);
      return taken;
    }
    // Only inflation makes more than the source was allowed to send.
    if (side == Side::kDownstream && Tunnel::WantedFrom(side) == 0) {
      source.paused = true;
      return taken;
    }
    Chain out;
    const size_t before = from.size();
    result = compression_->From(side).Step(source.reader, from, size - taken, out);
    taken += before - from.size();
    work += kWorkPerStep + before - from.size() + out.size();
    Send(Opposite(side), out, out.size());
  }
  if (result == kFrameEnded) source.mode = Flow::Mode::kPass;
  if (result == kTooBig) ExpelAt(Limit::kWebSocketMessageSize, side);
  if (result == kCorrupt) {
    Expel(side, {CloseCode::kInvalidPayload, "a compressed message cannot be inflated"});
  }
  return taken;
}

void Session::ResumeTranscoding() {
  for (const Side side : kSides) {
    if (flow(side) == nullptr || !flow(side)->paused) continue;
    FollowHeld(side);
    if (!flow(side)->paused) stream(side).Resume();
  }
  Settle();
}

void Session::HibernateCompression() {
  for (const Side side : kSides) {
    if (flow(side) == nullptr) compression_->From(side).Hibernate();
  }
}

void Session::Send(Side side, Chain& from, size_t size) {
  if (size == 0) return;
  stats_.sent_bytes[Index(side)].Add(size);
  SendTo(side, from, size, /*end=*/false);
}

// Ends each task: sends what is owed, and frees what is no longer needed.
void Session::Settle() {
  bool ending = false;
  for (const Side side : kSides) {
    if (Flow* source = flow(side)) {
      if (source->ended && !source->paused) {
        peer(side).ended = true;
        CountClose(side, CloseCode::kAbnormal);
      }
      if (!source->held.empty()) {
        source->held.Compact();
      } else if (!source->in_frame() && source->reader.between_messages()) {
        flows_[Index(side)].reset();
      }
    }
    if (Owes(Opposite(side))) SendOwed(Opposite(side));
    ending = ending || peer(side).gone();
  }
  if (compression_ && terms_ && (terms_->client.takeover || terms_->server.takeover)) {
    compression_->idle_timer.Set(io().loop.now() + kHibernateAfter);
  } else if (!flows_[0] && !flows_[1]) {
    compression_.reset();
  }
  if (ending) closing().Settle();
}

// Our own frames, and the end.

bool Session::Owes(Side side) {
  return !peer(side).close_sent &&
         ((keep_alive_ && keep_alive_->Owes(side)) || (closing_ && closing_->Owes(side)));
}

// Does nothing in the middle of a frame.
void Session::SendOwed(Side side) {
  if (IsInFrame(Opposite(side))) return;
  if (closing_ && closing_->Owes(side)) {
    SendControl(side, Opcode::kClose, ClosePayload(closing_->farewell()));
    peer(side).close_sent = true;
    stream(Opposite(side)).Resume();
  } else {
    SendControl(side, Opcode::kPing, keep_alive_->TakePing(side));
    allowance_.ExpectPong(side);
  }
}

// RFC 6455 §7.1.7.
void Session::Expel(Side side, const Farewell& farewell) {
  if (peer(side).said_all) return;
  LogThrottled(Severity::kInfo, "closing a WebSocket",
               {{"side", kSideNames[Index(side)]},
                {"code", std::to_string(static_cast<int>(farewell.code))},
                {"error", farewell.reason}});
  peer(side).said_all = true;
  if (flow(side) != nullptr) flow(side)->mode = Flow::Mode::kDrop;
  closing().Expel(farewell);
}

void Session::SendControl(Side side, Opcode opcode, Chain payload) {
  FrameHeader header = {.opcode = opcode, .payload_size = payload.size()};
  if (side == Side::kUpstream) header.key = NewMaskingKey();
  Chain frame;
  WriteFrame(header, payload, frame);
  Send(side, frame, frame.size());
}

void Session::ExpelAt(Limit limit, Side side) {
  owner().transport().CountHit(limit);
  Expel(side,
        limit == Limit::kWebSocketMessageSize
            ? Farewell{CloseCode::kMessageTooBig, "a message is over websocket.max_message_size"}
            : Farewell{CloseCode::kPolicyViolation,
                       "pings or empty frames are over websocket.max_received_frame_rate"});
}

void Session::CountClose(std::optional<Side> by, CloseCode code) {
  if (close_counted_) return;
  close_counted_ = true;
  stats_.closes[by ? Index(*by) : kCloserNames.size() - 1][CloseCodeIndex(code)].Add();
}

Closing& Session::closing() {
  if (!closing_) closing_ = std::make_unique<Closing>(*this);
  return *closing_;
}

void Session::Finish() {
  stats_.open.Add(-1);
  flows_ = {};
  compression_.reset();
  keep_alive_.reset();
  closing_.reset();
  Close();
}

}  // namespace outrider::websocket
