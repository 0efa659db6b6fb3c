// An HTTP/2 server connection, given the input as the frames after a client's preface. Its handlers
// hear of messages in order, each is the same message to an HTTP/1 application, what it sends is
// whole frames that keep to the streams' states, and it ends with all its streams.
#include <memory>
#include <set>
#include <string>

#include "proxy/http1/message_writer.h"
#include "proxy/http2/server_connection.h"
#include "tests/fuzz/http1_witness.h"
#include "tests/fuzz/http2_witness.h"
#include "tests/fuzz/socket.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

// Sends a request's body back.
class Echo final : public Stream::Handler {
 public:
  Echo(Stream& stream, int& open) : stream_(stream), open_(open) { ++open_; }

 private:
  size_t Wanted() override { return closed_ ? 0 : stream_.Credit(); }
  void OnCredit() override { stream_.Resume(); }
  void OnFailure(const Failure& /*failure*/) override { Close(); }

  void OnHead(HeadPtr head, bool end) override {
    Require(!head_, "a request has one head");
    head_ = std::move(head);
    message_.AddHead(*head_);
    writer_.WriteRequest(*head_, end, /*keep_alive=*/true, written_);
    const HeadPtr response = Head::New();
    response->control().status = 200;
    stream_.SendHead(*response, end);
    if (end) Finish();
  }

  void OnData(Chain& from, size_t size, bool end) override {
    Require(head_ && !closed_, "data comes between the head and the end");
    const std::string data = from.ToString().substr(0, size);
    message_.body += data;
    Require(message_.body.size() <= head_->control().content_length.value_or(UINT64_MAX),
            "a body is no longer than it was declared");
    Chain copy(data);
    writer_.WriteData(copy, size, end, written_);
    stream_.SendData(from, size, end);
    if (end) Finish();
  }

  void OnTrailers(HeadPtr trailers) override {
    Require(head_ && !closed_, "trailers come between the head and the end");
    if (!writer_.unframed()) message_.AddTrailers(*trailers);
    writer_.WriteTrailers(*trailers, written_);
    stream_.SendTrailers(*trailers);
    Finish();
  }

  void Finish() {
    message_.complete = true;
    Http1Witness witness(Http1Witness::Reads::kRequests);
    witness.Feed(written_.ToString());
    Require(witness.messages().size() == 1, "a request is one request in HTTP/1");
    RequireSame(message_.Text(), witness.messages()[0].Text(), "it is the same one");
    Close();
  }

  void Close() {
    Require(!std::exchange(closed_, true), "a handler hears nothing once it has closed");
    --open_;
    stream_.Close();
  }

  Stream& stream_;
  int& open_;
  HeadPtr head_;
  Message message_;
  http1::MessageWriter writer_;
  Chain written_;
  bool closed_ = false;
};

// RFC 9113 §4.1, §5.1 and §3.4.
void CheckFrames(std::string_view bytes) {
  constexpr size_t kHeaderSize = 9;
  enum Type : uint8_t { kData, kHeaders, kReset = 3, kSettings };
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (const uint8_t byte : bytes.substr(at, size)) value = value << 8 | byte;
    return value;
  };
  Require(number(3, 1) == kSettings, "the server's first frame is SETTINGS");
  std::set<uint32_t> ended;
  for (; !bytes.empty(); bytes.remove_prefix(kHeaderSize + number(0, 3))) {
    Require(bytes.size() >= kHeaderSize + number(0, 3), "frames are whole");
    const uint32_t type = number(3, 1);
    const uint32_t stream = number(5, 4);
    if (type == kReset) ended.insert(stream);
    if (type != kData && type != kHeaders) continue;
    Require(stream % 2 == 1 && !ended.contains(stream), "a response is on an open stream");
    if (number(4, 1) % 2 == 1) ended.insert(stream);
  }
}

class Server final : Transport::Handler, ServerConnection::Host {
 public:
  explicit Server(Fd fd) : transport_(io_, std::move(fd), Side::kDownstream, *this) {}
  ~Server() { loop_->FreeRetired(); }

  void Settle() {
    for (int turn = 0; turn < 3; ++turn) {
      loop_->Post([this] { loop_->Stop(); });
      loop_->Run();
    }
  }

  void CheckEnd() {
    Settle();
    if (!closed_) connection_.Cut();  // A response may await a window that will never open.
    Settle();
    Require(closed_ && open_streams_ == 0, "the connection ends, and every stream with it");
  }

 private:
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override {}

  std::unique_ptr<Stream::Handler> Accept(Stream& stream) override {
    return std::make_unique<Echo>(stream, open_streams_);
  }
  void OnConnectionClosed() override { closed_ = true; }

  int open_streams_ = 0;
  bool closed_ = false;
  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  IoContext io_{.loop = *loop_};
  Transport transport_;
  http2::ServerConnection connection_{transport_, *this};
};

}  // namespace

void Check(std::string_view input) {
  auto [client, accepted] = SocketPair();
  Server server(std::move(accepted));
  Send(client, kHttp2Preface);
  std::string output;
  for (const std::string_view piece : Pieces(input)) {
    Send(client, piece);
    server.Settle();
    output += Receive(client);
  }
  server.Settle();
  CheckFrames(output + Receive(client));
  client = Fd();
  server.CheckEnd();
}

}  // namespace outrider::fuzz
