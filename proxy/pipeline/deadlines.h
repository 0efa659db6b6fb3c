#pragma once

#include <cstdint>
#include <optional>

#include "api/options.h"
#include "proxy/event/time.h"
#include "proxy/http/failure.h"
#include "proxy/pipeline/progress.h"

namespace outrider::pipeline {

// The time limits of one exchange: one for the whole of it, and one for whatever it now waits for.
// It does no I/O and reads no clock.
class Deadlines {
 public:
  // Which way bytes cannot move because their receiver takes none. That silence is no stall.
  struct Blocked {
    bool request = false;
    bool response = false;
  };

  struct Expiry {
    enum class Kind : uint8_t {
      kNone,
      kAbandonUpload,  // The response is whole, and the rest of the request is not coming.
      kFailure,
    };

    Kind kind = Kind::kNone;
    Failure failure = {};
    bool blames_endpoint = false;
  };

  // Limits the whole exchange to the shorter of the route's timeout, unless that is zero, and the
  // client's.
  void LimitWhole(MonotonicTime began, Duration of_route, std::optional<Duration> of_client);
  MonotonicTime whole() const { return whole_; }
  bool whole_is_clients() const { return whole_is_clients_; }

  // To be called whenever something has moved. Returns when to call `Expire`, which may be never.
  MonotonicTime Renew(const Progress& progress, bool request_blocked, const Options::Http& options,
                      MonotonicTime now);

  Expiry Expire(const Progress& progress, Blocked blocked, const Options::Http& options,
                MonotonicTime now) const;

 private:
  enum class Wait : uint8_t {
    kNothing,
    kResponse,      // To a whole request.
    kApplication,   // To answer, or to let the request go on.
    kRequestBody,   // Of a declared length, or after the response.
    kResponseBody,  // Of a declared length.
  };

  MonotonicTime Await(Wait wait, MonotonicTime end);

  MonotonicTime whole_ = kNever;
  MonotonicTime wait_end_ = kNever;
  Wait wait_ = Wait::kNothing;
  bool whole_is_clients_ = false;
};

}  // namespace outrider::pipeline
