#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "proxy/buffer/free_list.h"
#include "proxy/http/head.h"
#include "proxy/tunnel/tunnel.h"
#include "proxy/websocket/closing.h"
#include "proxy/websocket/frame_allowance.h"
#include "proxy/websocket/frame_reader.h"
#include "proxy/websocket/keep_alive.h"
#include "proxy/websocket/negotiation.h"
#include "proxy/websocket/stats.h"
#include "proxy/websocket/transcoder.h"

namespace outrider::websocket {

// A tunnel that follows the frames of a WebSocket: it checks and counts them, may compress for the
// application, and adds frames of its own between them. Whatever only a busy, compressing, pinging
// or closing one needs exists only then.
class Session final : public Tunnel {
 public:
  // `response` is the application's 101, not yet sent on. It is amended to accept `offer`, from
  // `TakeDeflateOffer`, unless the application has agreed to an extension of its own.
  Session(Owner& owner, Stats& stats, std::optional<DeflateTerms> offer, Head& response);

  void Drain(MonotonicTime deadline) override;
  void OnOptionsChanged() override;

 private:
  friend class Closing;
  friend class KeepAlive;

  // One side's frames, from the first byte of a message or control frame to the last.
  struct Flow final : FreeListed<Flow> {
    enum class Mode : uint8_t { kPass, kDrop, kTranscode };

    // Whether a frame is partly on its way to the other side.
    bool in_frame() const {
      return mode == Mode::kTranscode || (mode == Mode::kPass && reader.unread() > 0);
    }

    FrameReader reader;
    Chain held;  // The start of a frame that is not yet whole; or, while `paused`, any bytes.
    Mode mode = Mode::kPass;
    bool paused = false;  // Transcoding waits for credit, or for its next turn.
    bool ended = false;   // Behind what is held.
  };

  // How far one end has come in closing.
  struct Peer {
    bool handshake_done() const { return close_sent && said_all; }
    bool gone() const { return ended || handshake_done(); }

    bool close_sent : 1 = false;
    bool said_all : 1 = false;  // It has sent Close, or broken a rule. The rest is ignored.
    bool ended : 1 = false;
  };

  struct Compression final : FreeListed<Compression> {
    Compression(Session& session, const DeflateTerms& terms);
    Transcoder& From(Side side);

    Compressor compressor;
    Decompressor decompressor;
    Task task;
    Timer idle_timer;
  };

  static constexpr std::array kSides = {Side::kDownstream, Side::kUpstream};

  static size_t Index(Side side) { return static_cast<size_t>(side); }
  IoContext& io() const { return owner().transport().io(); }
  const Options::Websocket& options() const { return io().options.websocket; }
  Peer& peer(Side side) { return peers_[Index(side)]; }
  Flow* flow(Side side) const { return flows_[Index(side)].get(); }
  bool IsInFrame(Side side) const { return flow(side) != nullptr && flow(side)->in_frame(); }

  size_t WantedFrom(Side side) override;
  uint64_t PipeableFrom(Side side) const override;
  size_t HeldFrom(Side side) const override;
  void OnDataFrom(Side side, Chain& from, size_t size, bool end) override;
  void OnCreditFrom(Side side) override;
  void OnFailureFrom(Side side, const Failure& failure) override;
  size_t Follow(Side side, Chain& from, size_t size);
  void FollowHeld(Side side);
  Flow::Mode Consider(Side side, const FrameStart& start);
  bool PassesControl(Side side, const FrameStart& start);
  size_t Transcode(Side side, Chain& from, size_t size, size_t& work);
  void ResumeTranscoding();
  void HibernateCompression();
  void Send(Side side, Chain& from, size_t size);
  void Settle();

  bool Owes(Side side);
  void SendOwed(Side side);
  void SendControl(Side side, Opcode opcode, Chain payload);
  void Expel(Side side, const Farewell& farewell);
  void ExpelAt(Limit limit, Side side);
  void CountClose(std::optional<Side> by, CloseCode code);
  void Finish();
  Closing& closing();

  Extensions extensions_;  // Of the application's frames.
  std::array<Peer, 2> peers_;
  bool close_counted_ = false;
  FrameAllowance allowance_;
  std::optional<DeflateTerms> terms_;
  Stats& stats_;
  std::array<std::unique_ptr<Flow>, 2> flows_;
  std::unique_ptr<Compression> compression_;
  std::unique_ptr<KeepAlive> keep_alive_;
  std::unique_ptr<Closing> closing_;
};

}  // namespace outrider::websocket
