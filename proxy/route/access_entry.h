#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "api/options.h"
#include "proxy/http/failure.h"
#include "proxy/http/head.h"
#include "proxy/net/address.h"
#include "proxy/upstream/cluster.h"

namespace outrider {

// One finished request, for the access log.
struct AccessEntry {
  // Whether `log.access` asks for it.
  bool IsWanted(const Options::Log& options) const;

  // Appends it as a line of JSON.
  void Format(absl::Time time, const Options::Log& options, std::string& out) const;

  std::string_view listener;
  std::string_view route;
  std::string_view upstream;
  PeerAddress peer;
  std::string_view protocol;
  const Head* request = nullptr;  // Null if its head could not be read.
  uint16_t status = 0;
  std::optional<uint8_t> grpc_status;
  bool failed = false;  // By the fault of a server or the proxy.
  uint64_t request_bytes = 0;
  uint64_t response_bytes = 0;
  Duration duration{};
  const Failure* failure = nullptr;
  std::string_view endpoint;
  std::span<const upstream::FailedTry> failed_tries;
};

}  // namespace outrider
