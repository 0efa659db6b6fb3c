#pragma once

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <string_view>

#include "proxy/net/socket.h"
#include "proxy/upstream/cluster.h"
#include "tests/unit/proxy/event/turns.h"

namespace outrider::upstream {

// A cluster whose one endpoint is an HTTP/1 application on loopback. The test plays its part.
class ScriptedUpstream {
 public:
  explicit ScriptedUpstream(IoContext& io)
      : loop_(io.loop),
        cluster_(std::make_shared<Cluster>(io, "app", std::make_shared<ClusterStats>(), 0, 1)) {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(listen(listener_.get(), SOMAXCONN), 0);
    const Address bound = LocalAddress(listener_.get());
    const std::string url = "http://" + bound.ToString();
    auto origin = std::make_shared<Origin>(Destination{url, EndpointUrl::Parse(url).value()}, 1);
    origin->Update({bound}, Endpoint::Check::kPassing);
    cluster_->Configure({}, {origin});
  }

  const std::shared_ptr<Cluster>& cluster() const { return cluster_; }

  // Accepts a connection if none is open, and returns what it brings up to the end of `text`.
  std::string ReadThrough(std::string_view text) {
    std::string received;
    EXPECT_TRUE(TurnUntil(loop_, [&] {
      if (!connection_.valid())
        connection_ = Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK));
      for (char byte = 0; !received.ends_with(text) && read(connection_.get(), &byte, 1) == 1;) {
        received += byte;
      }
      return received.ends_with(text);
    })) << received;
    return received;
  }

  void Send(std::string_view bytes) {
    EXPECT_EQ(write(connection_.get(), bytes.data(), bytes.size()), std::ssize(bytes));
  }

 private:
  Loop& loop_;
  const Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
  Fd connection_;
  const std::shared_ptr<Cluster> cluster_;
};

}  // namespace outrider::upstream
