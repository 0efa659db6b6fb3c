#include <memory>
#include <string_view>

#include "proxy/http2/server_connection.h"
#include "tests/fuzz/http2_delivery.h"
#include "tests/fuzz/http2_roles.h"
#include "tests/fuzz/http2_wire.h"
#include "tests/fuzz/http2_witness.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

// Sends a request's body back.
class Echo final : public Stream::Handler {
 public:
  Echo(Stream& stream, int& open) : stream_(stream), open_(open) { ++open_; }

 private:
  Stream& stream() {
    Require(!closed_, "a handler hears nothing once it has closed");
    return stream_;
  }

  size_t Wanted() override { return stream().Credit(); }
  void OnCredit() override { stream().Resume(); }
  void OnFailure(const Failure& /*failure*/) override { Close(); }

  void OnHead(HeadPtr head, bool end) override {
    request_.OnHead(*head, end);
    const HeadPtr response = Head::New();
    response->control().status = 200;
    stream().SendHead(*response, end);
    if (end) Close();
  }

  void OnData(Chain& from, size_t size, bool end) override {
    request_.OnData(from, size, end);
    stream().SendData(from, size, end);
    if (end) Close();
  }

  void OnTrailers(HeadPtr trailers) override {
    request_.OnTrailers(*trailers);
    stream().SendTrailers(*trailers);
    Close();
  }

  void Close() {
    stream().Close();
    closed_ = true;
    --open_;
  }

  Stream& stream_;
  int& open_;
  Delivery request_{Http1Witness::Reads::kRequests};
  bool closed_ = false;
};

struct EchoHost final : ServerConnection::Host {
  std::unique_ptr<Stream::Handler> Accept(Stream& stream) override {
    return std::make_unique<Echo>(stream, open_streams);
  }
  void OnConnectionClosed() override { closed = true; }

  int open_streams = 0;
  bool closed = false;
};

}  // namespace

void CheckHttp2Server(std::string_view frames) {
  Http2Wire wire(Side::kDownstream);
  EchoHost host;
  http2::ServerConnection connection(wire.transport(), host);
  wire.Say(kHttp2Preface);
  for (const std::string_view piece : Pieces(frames)) wire.Say(piece);
  wire.HangUp();
  if (!host.closed) connection.Cut();  // A response may await a window that will never open.
  wire.Settle();
  Require(host.closed && host.open_streams == 0, "the connection ends, and every stream with it");
}

}  // namespace outrider::fuzz
