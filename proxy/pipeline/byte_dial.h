#pragma once

#include <optional>
#include <string>

#include "proxy/buffer/chain.h"
#include "proxy/event/callback.h"
#include "proxy/http/stream.h"
#include "proxy/upstream/dispatcher.h"

namespace outrider::pipeline {

// What a server has sent before its connection was joined to a client's.
struct Greeting {
  Chain bytes;
  bool ended = false;
};

// Opens a stream of bytes to one of an upstream's endpoints, and holds it until it is released or
// abandoned. Meanwhile it takes the server's first bytes, if that speaks first.
class ByteDial final : public upstream::Dispatcher, private Stream::Handler {
 public:
  // The first two outlive it. `on_change` is called when it has connected, has a greeting, or has
  // failed. That may be from inside `Begin`.
  ByteDial(upstream::Cluster& cluster, const upstream::RetryPolicy& retry, Callback on_change)
      : Dispatcher(cluster, retry), on_change_(on_change) {}
  ~ByteDial() override { Abandon(); }

  void Begin() { Dispatch(); }
  void set_on_change(Callback on_change) { on_change_ = on_change; }

  // Closes the connection, if it has one, or stops making it. Nothing more is called.
  void Abandon();

  bool connected() const { return stream_ != nullptr; }
  Greeting& greeting() { return greeting_; }
  // Null unless it has failed.
  const Failure* failure() const { return failure_ ? &*failure_ : nullptr; }

 private:
  void Use(ClientConnection& connection) override;
  void GiveUp(const Failure& failure) override;

  size_t Wanted() override { return greeting_.bytes.empty() ? BlockPool::kMaxCapacity : 0; }
  void OnHead(HeadPtr /*head*/, bool /*end*/) override {}
  void OnData(Chain& from, size_t size, bool end) override;
  void OnTrailers(HeadPtr /*trailers*/) override {}
  void OnCredit() override {}
  void OnFailure(const Failure& failure) override;

  Callback on_change_;
  Greeting greeting_;
  std::optional<Failure> failure_;
  std::string detail_;  // That of the failure.
};

}  // namespace outrider::pipeline
