#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "api/options.h"
#include "proxy/http/stream.h"

namespace outrider {

enum class DrainStage : uint8_t {
  kNone,
  kNotice,    // Accepted during a drain's lame-duck phase.
  kLameDuck,  // Open when that phase began.
  kClosing,
};

// A client's connection, in one HTTP version.
class ServerConnection {
 public:
  class Host {
   public:
    // The handler of a new request. The stream owns it, and outlives it.
    virtual std::unique_ptr<Stream::Handler> Accept(Stream& stream) = 0;
    // The transport has closed and every stream has ended. The host may now retire the connection.
    virtual void OnConnectionClosed() = 0;

   protected:
    ~Host() = default;
  };

  virtual ~ServerConnection() = default;

  // Takes this version's steps towards a close that loses nothing; `kNone` takes back what can be.
  virtual void Drain(DrainStage stage) = 0;
  // If this version begins to close at `stage`, and its options say how long that may take.
  virtual std::optional<Duration> TimeAllowed(DrainStage stage) const = 0;

  // The time allowed is over: fails the requests in progress, and shuts the transport down.
  virtual void Cut() = 0;

  // Calls `visit(stream, bytes)` with what each of its streams, and that stream's handler, hold.
  // Stream zero is all that only closing the connection would free.
  virtual void VisitHoldings(absl::FunctionRef<void(uint32_t, size_t)> visit) const = 0;
  // Fails that stream, if it is still there, and drops what it holds.
  virtual void Shed(uint32_t stream) = 0;

  virtual void OnOptionsChanged() = 0;

  // Those whose response has not yet been written whole.
  virtual size_t open_requests() const = 0;
  // Whether closing it now might lose one. Half a head does not count, or sending heads slowly
  // would hold a place.
  virtual bool MayHaveRequest() const { return open_requests() > 0; }
};

}  // namespace outrider
