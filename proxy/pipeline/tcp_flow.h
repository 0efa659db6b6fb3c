#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "proxy/pipeline/flow.h"
#include "proxy/upstream/dispatcher.h"

namespace outrider::pipeline {

// A connection to a TCP listener, until it has been joined to one of its upstream's endpoints.
// Nothing is read from the client until then.
class TcpFlow final : public Flow {
 public:
  TcpFlow(Context& context, std::shared_ptr<const RouteTable> routes, Client& client,
          Stream& stream)
      : Flow(context, std::move(routes), client, stream) {}

  // `local` is the address that the client connected to.
  void Connect(const Address& local);

  size_t Wanted() override { return 0; }
  void OnHead(HeadPtr /*head*/, bool /*end*/) override {}
  void OnData(Chain& /*from*/, size_t /*size*/, bool /*end*/) override {}
  void OnTrailers(HeadPtr /*trailers*/) override {}
  void OnCredit() override {}
  void OnFailure(const Failure& failure) override;

 private:
  class Dialer final : public upstream::Dispatcher {
   public:
    Dialer(upstream::Cluster& cluster, TcpFlow& flow)
        : Dispatcher(cluster, flow.route_->config.retry), flow_(flow) {}

    using Dispatcher::Dispatch;
    using Dispatcher::Leave;

   private:
    void Use(ClientConnection& connection) override;
    void GiveUp(const Failure& failure) override { flow_.OnFailure(failure); }

    TcpFlow& flow_;
  };

  void End(const Failure* failure);

  std::optional<Dialer> dialer_;
};

}  // namespace outrider::pipeline
