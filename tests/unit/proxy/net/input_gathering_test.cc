#include "proxy/net/input_gathering.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <memory>

#include "proxy/net/socket.h"
#include "tests/unit/proxy/event/turns.h"

namespace outrider {
namespace {

constexpr int kBatch = 16 << 10;

// Over TCP, since epoll ignores a Unix socket's low-water mark. The loop's time stands still
// between turns.
class InputGatheringTest : public ::testing::Test, public Pollable {
 protected:
  void SetUp() override {
    const ListeningSocket listener =
        ListeningSocket::Open(AddressText{.host = "127.0.0.1"}).value();
    peer_ = Connect(listener.address);
    pollfd waiting = {.fd = listener.fd.get(), .events = POLLIN};
    ASSERT_EQ(poll(&waiting, 1, 20'000), 1);
    fd_ = Fd(accept4(listener.fd.get(), nullptr, nullptr, SOCK_NONBLOCK));
    ASSERT_TRUE(loop_->Watch(fd_.get(), *this));
    Turn(*loop_);
    gathering_ = std::make_unique<InputGathering>(*loop_, fd_.get());
  }

  void OnEvents(uint32_t events) override { woken_ |= (events & EPOLLIN) != 0; }

  int Mark() const {
    int mark = 0;
    socklen_t size = sizeof mark;
    EXPECT_EQ(getsockopt(fd_.get(), SOL_SOCKET, SO_RCVLOWAT, &mark, &size), 0);
    return mark;
  }

  void ReadQuarterBatches(int count) {
    for (int i = 0; i < count; ++i) gathering_->OnRead(kBatch / 4, kBatch);
  }

  // Raises the mark, and has one byte arrive that the kernel does not report.
  void LeaveAByteBelowTheMark() {
    ReadQuarterBatches(5);
    ASSERT_EQ(send(peer_.get(), "x", 1, MSG_NOSIGNAL), 1);
    char byte = 0;
    const MonotonicTime deadline = MonotonicClock::now() + std::chrono::seconds(20);
    while (recv(fd_.get(), &byte, 1, MSG_PEEK) != 1) ASSERT_LT(MonotonicClock::now(), deadline);
    pollfd readable = {.fd = fd_.get(), .events = POLLIN};
    ASSERT_EQ(poll(&readable, 1, 0), 0);
  }

  bool Wakes() {
    return TurnUntil(*loop_, [&] { return woken_; });
  }

  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  Fd peer_;
  Fd fd_;
  std::unique_ptr<InputGathering> gathering_;
  bool woken_ = false;
};

TEST_F(InputGatheringTest, RaisesTheMarkOnceABatchHasFollowedAPeriodsFirstRead) {
  ReadQuarterBatches(4);
  EXPECT_EQ(Mark(), 1);
  ReadQuarterBatches(1);
  EXPECT_EQ(Mark(), kBatch);
}

TEST_F(InputGatheringTest, LeavesASlowFlowAlone) {
  for (int period = 0; period < 5; ++period) {
    ReadQuarterBatches(4);
    EXPECT_EQ(Mark(), 1);
    const MonotonicTime next = loop_->now() + std::chrono::milliseconds(4);
    ASSERT_TRUE(TurnUntil(*loop_, [&] { return loop_->now() >= next; }));
  }
}

TEST_F(InputGatheringTest, BytesBelowTheMarkAreReportedThoughNoMoreCome) {
  LeaveAByteBelowTheMark();
  EXPECT_TRUE(Wakes());
  EXPECT_EQ(Mark(), 1);
}

TEST_F(InputGatheringTest, BytesBelowTheMarkAreReportedWhenGatheringEnds) {
  LeaveAByteBelowTheMark();
  gathering_.reset();
  EXPECT_EQ(Mark(), 1);
  EXPECT_TRUE(Wakes());
}

}  // namespace
}  // namespace outrider
