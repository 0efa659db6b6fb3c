#pragma once

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/discovery/endpoint_set.h"
#include "proxy/discovery/feed.h"
#include "proxy/net/socket.h"
#include "proxy/upstream/cluster.h"
#include "tests/unit/proxy/event/turns.h"

namespace outrider::upstream {

// A cluster whose endpoints are HTTP/1 applications on loopback. The test plays their parts, and
// names each by its index.
class ScriptedUpstream {
 public:
  explicit ScriptedUpstream(IoContext& io, size_t applications = 1,
                            const ClusterSettings& settings = {})
      : context_{.io = io}, applications_(applications) {
    std::vector<size_t> all;
    for (Application& each : applications_) {
      sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
      const int fd = each.listener.get();
      EXPECT_EQ(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
      EXPECT_EQ(listen(fd, SOMAXCONN), 0);
      each.name = LocalAddress(fd).ToString();
      all.push_back(all.size());
    }
    cluster_->Configure(std::make_shared<ClusterSpec>(ClusterSpec{
                            "app", settings, false, std::make_shared<StatsByWorker>(1)}),
                        NewSetOf(all));
  }

  const std::shared_ptr<Cluster>& cluster() const { return cluster_; }
  const std::string& name(size_t index) const { return applications_[index].name; }

  // The upstream's next set, which has only these applications. The cluster is not told.
  std::shared_ptr<const discovery::EndpointSet> NewSetOf(const std::vector<size_t>& indexes) {
    std::vector<std::string> urls;
    urls.reserve(indexes.size());
    for (const size_t index : indexes) urls.push_back("http://" + name(index));
    return feed_.Push(discovery::ResolveUrls(urls, {}, {.workers = 1}, *feed_.current()).value());
  }

  // Accepts a connection if none is open, and returns what it brings up to the end of `text`.
  std::string ReadThrough(std::string_view text, size_t index = 0) {
    Application& from = applications_[index];
    std::string received;
    EXPECT_TRUE(TurnUntil(context_.io.loop, [&] {
      if (!from.connection.valid()) {
        from.connection = Fd(accept4(from.listener.get(), nullptr, nullptr, SOCK_NONBLOCK));
      }
      char byte = 0;
      while (!received.ends_with(text) && read(from.connection.get(), &byte, 1) == 1) {
        received += byte;
      }
      return received.ends_with(text);
    })) << received;
    return received;
  }

  void Send(std::string_view bytes, size_t index = 0) {
    EXPECT_EQ(write(applications_[index].connection.get(), bytes.data(), bytes.size()),
              std::ssize(bytes));
  }

  void HangUp(size_t index = 0) { applications_[index].connection.Close(); }
  void StopListening(size_t index = 0) { shutdown(applications_[index].listener.get(), SHUT_RD); }

 private:
  struct Application {
    Fd listener{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    Fd connection;
    std::string name;
  };

  ClusterContext context_;
  std::vector<Application> applications_;
  discovery::Feed feed_{"app", {}};
  const std::shared_ptr<Cluster> cluster_ = std::make_shared<Cluster>(context_);
};

}  // namespace outrider::upstream
