#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "proxy/config/upstream_settings.h"
#include "proxy/discovery/endpoint.h"
#include "proxy/discovery/source.h"
#include "proxy/http/stream.h"
#include "proxy/upstream/pool.h"

namespace outrider::upstream {

// Checks one endpoint at intervals, over a connection of its own, and keeps its `check` up to date.
class HealthChecker final : private Pool::Waiter, private Stream::Handler {
 public:
  // `source` is the one that gave the endpoint. `check` outlives the checker.
  HealthChecker(IoContext& io, std::shared_ptr<discovery::Source> source,
                std::shared_ptr<discovery::Endpoint> endpoint, const HealthCheck& check);
  ~HealthChecker() override { Stop(/*keep_connection=*/false); }

 private:
  void OnTimer();
  void Stop(bool keep_connection);
  // `error` is empty for a pass.
  void Conclude(const std::string& error);

  void OnConnection(ClientConnection& connection) override;
  void OnConnectFailed(const Failure& failure) override { OnFailure(failure); }

  size_t Wanted() override;
  void OnHead(HeadPtr head, bool end) override;
  void OnData(Chain& from, size_t size, bool end) override;
  void OnTrailers(HeadPtr trailers) override;
  void OnCredit() override {}
  void OnFailure(const Failure& failure) override { Conclude(std::string(failure.detail)); }

  IoContext& io_;
  const std::shared_ptr<discovery::Source> source_;
  const std::shared_ptr<discovery::Endpoint> endpoint_;
  const HealthCheck& check_;
  std::unique_ptr<Pool> pool_;
  Stream* stream_ = nullptr;
  std::string body_;
  Timer timer_;
  uint32_t dissent_ = 0;  // Results in a row that go against the endpoint's state.
  bool checking_ = false;
};

}  // namespace outrider::upstream
