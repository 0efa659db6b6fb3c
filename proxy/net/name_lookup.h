#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/event/loop.h"
#include "proxy/net/address.h"

struct ares_addrinfo;
struct ares_channeldata;

namespace outrider {

struct NameAnswer {
  std::vector<Address> addresses;  // None if the look-up failed.
  Duration ttl{};
  bool timed_out = false;  // Some query did, so that a whole family of addresses may be missing.
  bool no_such_name = false;
  std::string error;
};

// One look-up of a name's IPv4 and IPv6 addresses through c-ares, on a loop. Each reads /etc/hosts
// and /etc/resolv.conf anew. Destroying it cancels it.
class NameLookup final : private Pollable {
 public:
  // Calls `done` once, from a later task. That may retire the look-up, but not destroy it.
  NameLookup(Loop& loop, const std::string& host, uint16_t port, Callback done);
  NameLookup(const NameLookup&) = delete;
  NameLookup& operator=(const NameLookup&) = delete;
  ~NameLookup();

  // Once it is done.
  const NameAnswer& answer() const { return *answer_; }

 private:
  void OnAnswer(int status, int timeouts, const ares_addrinfo* found);
  void OnEvents(uint32_t events) override;
  bool ProcessReadySocket();
  void Process();

  Loop& loop_;
  Callback done_;
  Timer timer_;
  ares_channeldata* channel_ = nullptr;
  std::optional<NameAnswer> answer_;
};

}  // namespace outrider
