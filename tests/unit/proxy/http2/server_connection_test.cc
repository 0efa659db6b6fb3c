// Flow control on a real connection, judged by what its peer and its handlers can see.
#include "proxy/http2/server_connection.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <map>
#include <random>
#include <vector>

#include "tests/unit/proxy/event/turns.h"
#include "tests/unit/proxy/http2/uploading_peer.h"

namespace outrider::http2 {
namespace {

using Upload = UploadingPeer::Upload;

constexpr size_t kKiB = 1024;
constexpr size_t kBound = 1024 * kKiB;
constexpr size_t kStreams = 32;
constexpr size_t kAll = Transport::kUnlimited;

class Sink;
using Sinks = std::map<uint32_t, Sink*>;

// Takes as much of a body as it is allowed, and answers at its end. It is in `open` until it
// closes.
class Sink final : public outrider::Stream::Handler {
 public:
  Sink(outrider::Stream& stream, const Upload& upload, Sinks& open, size_t wanted)
      : stream_(stream), upload_(upload), open_(open), wanted_(wanted) {
    open_[upload.id] = this;
  }

  void Want(size_t bytes) {
    if (std::exchange(wanted_, bytes) == 0 && bytes > 0) stream_.Resume();
  }

  void Answer() {
    if (std::exchange(answered_, true)) return;
    const HeadPtr head = Head::New();
    head->control().status = 200;
    stream_.SendHead(*head, /*end=*/true);
  }

  void Close() {
    open_.erase(upload_.id);
    stream_.Close();
  }

  // What the connection holds for it, or has invited the peer to send.
  uint64_t committed() const {
    return upload_.cancelled ? 0 : upload_.sent - taken_ + (upload_.ended ? 0 : upload_.window);
  }

 private:
  size_t Wanted() override { return wanted_; }
  void OnHead(HeadPtr /*head*/, bool end) override { EXPECT_FALSE(end); }
  void OnTrailers(HeadPtr /*trailers*/) override { ADD_FAILURE() << "none were sent"; }
  void OnCredit() override { ADD_FAILURE() << "none was asked for"; }

  void OnData(Chain& from, size_t size, bool end) override {
    from.Drop(size);
    taken_ += size;
    wanted_ -= std::min(wanted_, size);
    if (!end) return;
    EXPECT_EQ(taken_, upload_.sent);
    Answer();
    Close();
  }

  void OnFailure(const Failure& /*failure*/) override {
    EXPECT_TRUE(upload_.cancelled) << "stream " << upload_.id;
    Close();
  }

  outrider::Stream& stream_;
  const Upload& upload_;
  Sinks& open_;
  size_t wanted_;
  uint64_t taken_ = 0;
  bool answered_ = false;
};

class FlowControlTest : public ::testing::Test, Transport::Handler, ServerConnection::Host {
 protected:
  FlowControlTest() {
    options().max_connection_buffer_size = kBound;
    options().max_concurrent_streams = kStreams;
    options().max_received_frame_rate.count = options().max_reset_stream_rate.count =
        options().max_cancel_stream_rate.count = 1'000'000;
  }

  Options::Http2& options() { return io_.options.http2; }

  void Connect() {
    transport_ = std::make_unique<Transport>(io_, Fd(ends_[1]), Side::kDownstream,
                                             static_cast<Transport::Handler&>(*this));
    connection_ = std::make_unique<ServerConnection>(*transport_, static_cast<Host&>(*this));
    Settle();
  }

  void TearDown() override { loop_->FreeRetired(); }

  // One turn each way, with the peer's last `kept` bytes still to come.
  void Exchange(size_t kept = 0) {
    peer_.Write(kept);
    Turn(*loop_);
    peer_.Read();
  }

  // Until the server has dealt with everything. The second PING follows what the first input drew.
  void Settle() {
    for (int round = 0; round < 2; ++round) {
      peer_.Ping();
      for (int turn = 0; turn < 1000 && peer_.awaits_pong(); ++turn) Exchange();
      ASSERT_FALSE(peer_.awaits_pong());
    }
  }

  void FillWindow(Upload& upload) {
    while (upload.window > 0) {
      ASSERT_GT(peer_.Send(upload, kAll), 0);
      if (peer_.window() == 0) Settle();
    }
  }

  uint64_t Committed() const {
    uint64_t sum = 0;
    for (const auto& [id, sink] : sinks_) sum += sink->committed();
    return sum;
  }

  // Opens a stream whose reader takes its first window and is lent all that there is to lend.
  Upload& OpenGreedy() {
    const uint64_t margin = std::exchange(options().stream_window_margin_size, kBound);
    first_wanted_ = kAll;
    Upload& upload = peer_.Open();
    FillWindow(upload);
    Settle();
    options().stream_window_margin_size = margin;
    return upload;
  }

  int64_t LargestWindow() {
    Upload& upload = OpenGreedy();
    peer_.Cancel(upload);
    Settle();
    return upload.window;
  }

  void ExpectAFreshUploadToComplete() {
    first_wanted_ = kAll;
    Upload& upload = peer_.Open();
    while (upload.sent < 2 * kBound) {
      ASSERT_GT(peer_.Send(upload, kAll), 0) << "stuck after " << upload.sent;
      Settle();
    }
    peer_.Send(upload, 0, 0, /*end=*/true);
    Settle();
    EXPECT_TRUE(upload.answered);
  }

  size_t Below(size_t bound) { return random_() % bound; }
  size_t AnyWant() { return std::array{size_t{0}, Below(32 * kKiB), kAll}[Below(3)]; }

  void PeerActs() {
    // It takes a while to notice a reset.
    std::erase_if(uploads_, [&](const Upload* upload) {
      return upload->cancelled || (upload->ended && upload->answered) ||
             (upload->reset && Below(4) == 0);
    });
    while (uploads_.size() < kStreams && Below(8) != 0) uploads_.push_back(&peer_.Open());
    for (Upload* upload : uploads_) {
      if (Below(16) == 0) {
        peer_.Cancel(*upload);
      } else if (!upload->ended && Below(2) == 0) {
        const size_t size = Below(4) == 0 ? kAll : Below(kKiB);
        const size_t padding = Below(3) == 0 ? Below(257) : 0;
        peer_.Send(*upload, size, padding, /*end=*/Below(8) == 0);
      }
    }
  }

  void HandlersAct() {
    first_wanted_ = AnyWant();
    for (auto next = sinks_.begin(); next != sinks_.end();) {
      Sink& sink = *(next++)->second;
      const size_t choice = Below(32);
      if (choice < 2) sink.Answer();
      if (choice == 1 || choice == 2) sink.Close();
      if (choice >= 26) sink.Want(AnyWant());
    }
  }

  void Churn() {
    Connect();
    const int64_t largest = LargestWindow();
    uint64_t most_committed = 0;
    while (peer_.opened() < 10'000 && !HasFailure()) {
      PeerActs();
      HandlersAct();
      Exchange(Below(2) * Below(16 * kKiB));
      most_committed = std::max(most_committed, Committed());
      ASSERT_LE(most_committed, kBound);
      ASSERT_LE(peer_.window(), options().max_connection_window_size);
      for (const Upload* upload : uploads_) {
        ASSERT_LE(upload->window, options().max_stream_window_size);
      }
    }
    EXPECT_GT(most_committed, kBound / 2);

    for (Upload* upload : uploads_) peer_.Cancel(*upload);
    Settle();
    while (!sinks_.empty()) sinks_.begin()->second->Close();
    Settle();
    EXPECT_EQ(connection_->open_requests(), 0);
    EXPECT_EQ(BlockPool::Local().usage().in_use_bytes.value(), 0);
    EXPECT_GE(peer_.window(), std::min<uint64_t>(options().connection_window_update_threshold + 1,
                                                 kDefaultWindowSize));
    EXPECT_EQ(LargestWindow(), largest);
    ExpectAFreshUploadToComplete();
  }

  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  IoContext io_{*loop_};
  const std::array<int, 2> ends_ = SocketPair();
  UploadingPeer peer_{Fd(ends_[0])};
  Sinks sinks_;
  size_t first_wanted_ = 0;

 private:
  static std::array<int, 2> SocketPair() {
    std::array<int, 2> ends = {};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    return ends;
  }

  std::unique_ptr<outrider::Stream::Handler> Accept(outrider::Stream& stream) override {
    const Upload& upload = peer_.upload(static_cast<Stream&>(stream).id());
    return std::make_unique<Sink>(stream, upload, sinks_, first_wanted_);
  }

  void OnConnectionClosed() override { ADD_FAILURE() << "the connection closed"; }

  // The connection takes the transport over before its first turn.
  size_t InputWanted() override { return 0; }
  void OnInput() override {}
  void OnClosed() override {}

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<ServerConnection> connection_;
  std::vector<Upload*> uploads_;
  std::minstd_rand random_{9113};
};

TEST_F(FlowControlTest, StreamsThatEndEveryWayLeakNothing) { Churn(); }

TEST_F(FlowControlTest, StreamsThatEndEveryWayLeakNothingOfTheSmallestConnectionWindow) {
  options().max_connection_window_size = kDefaultWindowSize;
  options().connection_window_margin_size = 0;
  options().connection_window_update_threshold = 16 * kKiB;
  options().max_stream_window_size = 64 * kKiB;
  Churn();
}

TEST_F(FlowControlTest, AStalledReaderIsGrantedNothingUntilItResumes) {
  Connect();
  Upload& upload = peer_.Open();
  FillWindow(upload);
  Settle();
  EXPECT_EQ(upload.window, 0);
  sinks_.at(upload.id)->Want(kAll);
  Settle();
  EXPECT_GT(upload.window, 0);
}

TEST_F(FlowControlTest, TheLastStreamMovesThoughAllOthersHaveStalledWithTheWholeBudget) {
  Connect();
  while (sinks_.size() < kStreams - 1) {
    Upload& upload = OpenGreedy();
    sinks_.at(upload.id)->Want(0);
    FillWindow(upload);
  }
  Settle();
  EXPECT_LE(Committed(), kBound);
  ExpectAFreshUploadToComplete();
}

TEST_F(FlowControlTest, ReadersThatStallInTheMiddleOfAFrameStayWithinTheBound) {
  Connect();
  OpenGreedy();
  while (sinks_.size() < kStreams) {
    Upload& upload = peer_.Open();
    Exchange(/*kept=*/peer_.Send(upload, kAll) - 1);
    sinks_.at(upload.id)->Want(0);
    Settle();
  }
  EXPECT_LE(Committed(), kBound);
}

TEST_F(FlowControlTest, BodiesThatWaitBehindAnEarlyAnswerStayWithinTheBound) {
  Connect();
  for (size_t count = 0; count < 4 * kStreams; ++count) {
    Upload& upload = peer_.Open();
    peer_.Send(upload, kAll, 0, /*end=*/true);
    Settle();
    if (sinks_.contains(upload.id)) sinks_.at(upload.id)->Answer();
  }
  EXPECT_LE(Committed(), kBound);
}

}  // namespace
}  // namespace outrider::http2
