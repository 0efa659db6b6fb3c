#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "proxy/net/acceptor.h"
#include "proxy/net/socket.h"
#include "tests/unit/proxy/event/turns.h"

namespace outrider {
namespace {

using ::testing::HasSubstr;

const AddressText kAnyPort = {.host = "127.0.0.1"};

TEST(ListeningSocket, SaysWhichAddressIsTaken) {
  const ListeningSocket first = ListeningSocket::Open(kAnyPort).value();
  const absl::Status second = ListeningSocket::Open(first.address).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(second));
  EXPECT_THAT(second.ToString(), HasSubstr(first.address.ToString() + ": Address already in use"));
}

class UnixListenerTest : public ::testing::Test {
 protected:
  ~UnixListenerTest() override { unlink(path_.unix_path.c_str()); }

  // Bazel's own temporary folder has too long a name for a socket.
  const AddressText path_ = {.unix_path = "/tmp/outrider-test-" + std::to_string(getpid())};
};

TEST_F(UnixListenerTest, ReplacesASocketFileOnlyOnceNothingListensOnIt) {
  ListeningSocket first = ListeningSocket::Open(path_).value();
  EXPECT_FALSE(ListeningSocket::Open(path_).ok());
  first.fd.Close();
  EXPECT_TRUE(ListeningSocket::Open(path_).ok());
}

TEST_F(UnixListenerTest, NeverReplacesAnOrdinaryFile) {
  std::ofstream(path_.unix_path) << "precious";
  EXPECT_FALSE(ListeningSocket::Open(path_).ok());
  std::string kept;
  std::ifstream(path_.unix_path) >> kept;
  EXPECT_EQ(kept, "precious");
}

class AcceptorTest : public ::testing::Test, public Acceptor::Handler {
 protected:
  static constexpr size_t kClients = 50;

  AcceptorTest() {
    ListeningSocket socket = ListeningSocket::Open(kAnyPort).value();
    for (Fd& client : clients_) client = Connect(socket.address);
    acceptor_.emplace(*loop_, std::move(socket), *this);
  }

  bool HasRoom() override { return accepted_.size() < room_; }
  void OnAccept(Fd fd, const PeerAddress& /*peer*/) override { accepted_.push_back(std::move(fd)); }

  bool Accepts(size_t count) {
    return TurnUntil(*loop_, [&] { return accepted_.size() == count; });
  }

  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  std::array<Fd, kClients> clients_;
  std::optional<Acceptor> acceptor_;
  std::vector<Fd> accepted_;
  size_t room_ = kClients;
};

TEST_F(AcceptorTest, EmptiesAQueueLongerThanItsBatch) { EXPECT_TRUE(Accepts(kClients)); }

TEST_F(AcceptorTest, ResumesWhenThereIsRoomWithNoNewClientToWakeIt) {
  room_ = 3;
  ASSERT_TRUE(Accepts(3));
  room_ = kClients;
  EXPECT_TRUE(Accepts(kClients));
}

TEST_F(AcceptorTest, AcceptWaitingTakesTheQueueRoomOrNot) {
  room_ = 0;
  EXPECT_TRUE(TurnUntil(*loop_, [&] {
    acceptor_->AcceptWaiting();
    return accepted_.size() == kClients;
  }));
}

}  // namespace
}  // namespace outrider
