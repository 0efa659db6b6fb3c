// The control plane's view of the proxy. There is no gRPC here, so no suppression can hide a race
// from ThreadSanitizer.
#include "proxy/server/server.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <atomic>
#include <string>
#include <thread>

#include "proxy/admin/local_server.h"
#include "proxy/http/own_response.h"
#include "proxy/net/socket.h"

namespace outrider::server {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kAnyPort[] = "127.0.0.1:0";

class Greeter final : public admin::BodilessHandler {
 public:
  explicit Greeter(Stream& stream) : stream_(stream) {}

  void OnHead(HeadPtr /*head*/, bool /*end*/) override {
    SendResponse(stream_, *NewResponse(200, "text/plain"), "hello", /*to_head_request=*/false);
    stream_.Close();
  }
  void OnFailure(const Failure& /*failure*/) override { stream_.Close(); }

 private:
  Stream& stream_;
};

// The whole response; empty if nothing listens.
std::string Get(const std::string& where, const std::string& path = "/") {
  const Address address = Address::Resolve(AddressText::Parse(where).value()).value().front();
  const Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  if (connect(fd.get(), address.get(), address.size()) != 0) return "";
  const std::string request = "GET " + path + " HTTP/1.0\r\n\r\n";
  send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string response;
  char buffer[4096];
  for (ssize_t size = 0; (size = recv(fd.get(), buffer, sizeof buffer, 0)) > 0;) {
    response.append(buffer, size);
  }
  return response;
}

class ServerTest : public ::testing::Test {
 protected:
  std::string ListenerAddress() { return server_->Status().listeners.at(0).address; }

  const std::unique_ptr<admin::LocalServer> application_ =
      admin::LocalServer::Start(
          "application", {.host = "127.0.0.1"}, 64,
          [](IoContext&, Stream& stream) { return std::make_unique<Greeter>(stream); })
          .value();
  ProxyConfig config_ = {
      .listeners = {{.name = "web",
                     .address = kAnyPort,
                     .routes = {{.name = "all", .backends = {{"app"}}}}}},
      .upstreams = {
          {.name = "app", .endpoints = {"http://" + application_->address().ToString()}}}};
  const std::unique_ptr<Server> server_ =
      Server::Start({.admin_address = kAnyPort, .workers = 3}, config_).value();
  const std::string address_ = ListenerAddress();
  const std::string admin_ = server_->Status().admin_address;
};

TEST_F(ServerTest, ChangesAndQuestionsUnderLoadLoseNoRequestAndNoCount) {
  std::atomic<int> served = 0;
  std::jthread client([&](const std::stop_token& stop) {
    for (; !stop.stop_requested() && served < 5000; ++served) {
      EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 200"));
    }
  });
  for (int change = 0; change < 30 || served < 30; ++change) {
    config_.options.buffer.reads_per_turn = 1 + change % 7;
    EXPECT_TRUE(server_->Apply(config_).ok());
    EXPECT_THAT(Get(admin_, "/metrics"), StartsWith("HTTP/1.1 200"));
    for (const listener::ConnectionInfo& info : server_->Connections())
      EXPECT_EQ(info.listener, "web");
    EXPECT_FALSE(server_->Metrics().Select("outrider_task_run_seconds").empty());
  }
  client.request_stop();
  client.join();
  EXPECT_THAT(Get(admin_, "/metrics"), HasSubstr("code=\"200\"} " + std::to_string(served) + "\n"));
}

TEST_F(ServerTest, AChangeWithAPortThatIsTakenChangesNothing) {
  config_.listeners[0].routes.clear();
  config_.listeners.push_back({.name = "second", .address = admin_});
  EXPECT_TRUE(absl::IsFailedPrecondition(server_->Validate(config_)));
  EXPECT_THAT(server_->Apply(config_).ToString(), HasSubstr("listener \"second\""));
  EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 200"));
}

TEST_F(ServerTest, ValidateChangesNothingAndApplyDoesBeforeItReturns) {
  config_.listeners[0].routes.clear();
  ASSERT_TRUE(server_->Validate(config_).ok());
  EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 200"));
  ASSERT_TRUE(server_->Apply(config_).ok());
  for (int worker = 0; worker < 3; ++worker) EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 404"));
}

TEST_F(ServerTest, ARenamedListenerKeepsItsSocket) {
  config_.listeners[0].name = "renamed";
  config_.listeners[0].address = address_;
  ASSERT_TRUE(server_->Apply(config_).ok());
  EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 200"));
}

TEST_F(ServerTest, ASecondDrainJoinsTheFirstAndResumeReopensTheSamePort) {
  const std::shared_ptr<const listener::Drain> drain = server_->StartDrain({}).value();
  EXPECT_EQ(server_->StartDrain({}).value(), drain);
  EXPECT_THAT(Get(admin_, "/drained"), StartsWith("HTTP/1.1 200"));
  EXPECT_FALSE(server_->Status().ready);

  ASSERT_TRUE(server_->Resume().ok());
  EXPECT_EQ(ListenerAddress(), address_);
  EXPECT_THAT(Get(address_), StartsWith("HTTP/1.1 200"));
}

TEST_F(ServerTest, ADrainOfWhatDoesNotExistIsNotFound) {
  EXPECT_TRUE(absl::IsNotFound(server_->StartDrain({.listener = "other"}).status()));
  EXPECT_TRUE(absl::IsNotFound(server_->StartDrain({.connection = 99}).status()));
  EXPECT_EQ(server_->Status().phase, listener::DrainPhase::kServing);
}

}  // namespace
}  // namespace outrider::server
