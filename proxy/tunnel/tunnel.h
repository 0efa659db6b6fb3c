#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "metrics/protocol.h"
#include "proxy/event/list.h"
#include "proxy/event/time.h"
#include "proxy/http/stream.h"
#include "proxy/net/transport.h"

namespace outrider {

// Hands a `Tunnel` the calls of the stream on one side.
template <Side kSide>
class TunnelEnd : public Stream::Handler {
  size_t Wanted() final;
  uint64_t Pipeable() const final;
  size_t held() const final;
  void OnHead(HeadPtr /*head*/, bool /*end*/) final {}
  void OnData(Chain& from, size_t size, bool end) final;
  void OnTrailers(HeadPtr trailers) final;
  void OnUrgent(char byte) final;
  void OnCredit() final;
  void OnFailure(const Failure& failure) final;
};

// Joins a client's stream of bytes to an application's until both have ended, passing on each
// half-close. A subclass may follow what passes. An idle one is the larger part of what an idle
// WebSocket costs, so it is kept small.
class Tunnel : public TunnelEnd<Side::kDownstream>,
               public TunnelEnd<Side::kUpstream>,
               public ListNode<Tunnel> {
 public:
  class Owner {
   public:
    // The client's.
    virtual Transport& transport() = 0;
    // The last call. The owner retires the tunnel.
    virtual void OnTunnelClosed(Tunnel& tunnel) = 0;

   protected:
    ~Owner() = default;
  };

  explicit Tunnel(Owner& owner) : owner_(owner) {}

  // Takes over both streams, by their `Switch`.
  void Join(Stream& client, Stream& application, Protocol protocol);

  // Passes on what the application sent before `Join`.
  void Greet(Chain& bytes) { OnDataFrom(Side::kUpstream, bytes, bytes.size(), /*end=*/false); }

  // For the owner's own use.
  const void* tag() const { return tag_; }
  void set_tag(const void* tag) { tag_ = tag; }

  // Ends it at once, so that neither end can take that for an orderly close.
  void Cut(const Failure& failure) { OnFailureFrom(Side::kDownstream, failure); }

  // A drain will cut the client's stream at `deadline`. It may be moved, and `kNever` takes it
  // back.
  virtual void Drain(MonotonicTime /*deadline*/) {}
  virtual void OnOptionsChanged() {}

 protected:
  // What a `Stream::Handler` is asked and told, with the side of the stream.
  virtual size_t WantedFrom(Side side);
  virtual uint64_t PipeableFrom(Side side) const;
  virtual size_t HeldFrom(Side side) const;
  virtual void OnDataFrom(Side side, Chain& from, size_t size, bool end);
  virtual void OnCreditFrom(Side side);
  virtual void OnFailureFrom(Side side, const Failure& failure);

  // Drops the bytes if that side has been sent its end.
  void SendTo(Side side, Chain& from, size_t size, bool end);
  void SendEnd(Side side);
  bool sent_end_to(Side side) const { return sent_end_[static_cast<size_t>(side)]; }
  // Ends and closes both streams, behind what they were given. The last call, made once.
  void Close();

  Stream& stream(Side side) const { return *streams_[static_cast<size_t>(side)]; }
  Owner& owner() const { return owner_; }

 private:
  template <Side>
  friend class TunnelEnd;

  Owner& owner_;
  const void* tag_ = nullptr;
  std::array<Stream*, 2> streams_ = {};
  std::array<bool, 2> sent_end_ = {};
};

extern template class TunnelEnd<Side::kDownstream>;
extern template class TunnelEnd<Side::kUpstream>;

}  // namespace outrider
