#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "proxy/config/kubelet_calls.h"
#include "proxy/http/stream.h"
#include "proxy/server/probe_url.h"
#include "proxy/upstream/pool.h"

namespace outrider::server {

// Makes one probe or hook as the kubelet would (its pkg/probe): on a new connection to the pod's
// address, with any certificate accepted, following redirects that stay at that address.
class ApplicationCall final : private upstream::Pool::Waiter, private Stream::Handler {
 public:
  struct Result {
    bool answered;
    uint16_t status;    // 200 for a pass, and 400 or more otherwise.
    std::string cause;  // Empty for a pass.
  };
  using Done = std::function<void(const Result&)>;

  // `call` outlives it. Calls `done` once, from a later task, unless it is stopped or destroyed.
  ApplicationCall(IoContext& io, const KubeletCall& call, const Ip& pod, std::string user_agent,
                  Done done);
  ~ApplicationCall() override { Stop(); }

  void Stop();

 private:
  void Dial();
  void HangUp();
  HeadPtr NewRequest() const;
  void Conclude(const Result& result);
  void OnTimeout() { Conclude({false, 504, "it timed out"}); }

  void OnConnection(ClientConnection& connection) override;
  void OnConnectFailed(const Failure& failure) override;

  size_t Wanted() override;
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override;
  void OnTrailers(HeadPtr trailers) override;
  void OnCredit() override {}
  void OnFailure(const Failure& failure) override {
    Conclude({false, 502, std::string(failure.detail)});
  }

  IoContext& io_;
  const KubeletCall& call_;
  const Ip pod_;
  const std::string user_agent_;
  const Done done_;
  ProbeUrl url_;
  Timer timer_;
  std::unique_ptr<upstream::Pool> pool_;
  Stream* stream_ = nullptr;
  std::string body_;
  uint16_t status_ = 0;
  int requests_ = 0;
  bool fell_back_ = false;  // From HTTPS to HTTP.
};

}  // namespace outrider::server
