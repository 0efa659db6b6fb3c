#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/config/address.h"
#include "proxy/event/loop.h"

struct ares_addrinfo;
struct ares_channeldata;

namespace outrider::discovery {

// Asks for one family of addresses of exactly one name, through c-ares, on a loop. Destroying it
// cancels it.
class NameQuery final : private Pollable {
 public:
  enum class Source : uint8_t { kHostsFile, kDns };

  struct Result {
    enum class Kind : uint8_t { kFound, kNone, kFailed, kTimedOut };

    Kind kind;
    std::vector<Address> addresses;
    Duration ttl{};
    std::string error;
  };

  // The names to ask DNS for, in glibc's order, by the search domains and ndots of resolv.conf.
  static std::vector<std::string> SearchList(const std::string& host);

  // Calls `done` once, from a later task. That may retire the query, but not destroy it.
  NameQuery(Loop& loop, Source source, const std::string& name, int family, uint16_t port,
            Callback done);
  NameQuery(const NameQuery&) = delete;
  NameQuery& operator=(const NameQuery&) = delete;
  ~NameQuery();

  // Once it is done.
  const Result& result() const { return *result_; }

 private:
  void OnAnswer(int status, const ares_addrinfo* found);
  void OnEvents(uint32_t events) override;
  bool ProcessReadySocket();
  void Process();

  Loop& loop_;
  const Source source_;
  Callback done_;
  Timer timer_;
  ares_channeldata* channel_ = nullptr;
  std::optional<Result> result_;
};

}  // namespace outrider::discovery
