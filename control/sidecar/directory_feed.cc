#include "control/sidecar/directory_feed.h"

#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/rpc/discovery_messages.h"
#include "proxy/log/log.h"
#include "proxy/mesh/directory.h"

namespace outrider::sidecar {
namespace {

void SendQuestions(const mesh::Directory::Questions& questions,
                   rpc::FleetClient::DiscoveryStream stream) {
  v1::DiscoveryRequest request;
  const auto size = [&] { return request.asked_size() + request.dropped_size(); };
  for (const PeerAddress& address : questions.dropped) {
    *request.add_dropped() = rpc::WriteAddress(address);
    if (size() == rpc::kMaxAddressesPerRequest) stream.send(std::exchange(request, {}));
  }
  for (const PeerAddress& address : questions.asked) {
    *request.add_asked() = rpc::WriteAddress(address);
    if (size() == rpc::kMaxAddressesPerRequest) stream.send(std::exchange(request, {}));
  }
  if (size() > 0) stream.send(request);
}

}  // namespace

absl::Status DirectoryFeed::Follow(rpc::FleetClient& client, const std::stop_token& stop) {
  return client.Discover(stop, [this](auto stream) { Converse(stream); });
}

void DirectoryFeed::NoteAbsence(const absl::Status& cause) {
  server_.ExplainWait(server::Need::kDiscovery, absl::StrCat("no controller: ", cause.message()));
}

void DirectoryFeed::Converse(rpc::FleetClient::DiscoveryStream stream) {
  mesh::Directory& directory = server_.directory();
  v1::DiscoveryRequest first;
  if (directory.staleness() < kInsistence) *first.mutable_seen() = seen_;
  stream.send(first);
  std::jthread asker;
  for (v1::DiscoveryUpdate update; stream.receive(update);) {
    Adopt(update);
    if (!update.has_networks() || asker.joinable()) continue;
    directory.OnConnected();
    asker = std::jthread([&](const std::stop_token& ended) {
      while (const auto questions = directory.AwaitQuestions(ended)) {
        SendQuestions(*questions, stream);
      }
    });
    server_.Satisfy(server::Need::kDiscovery);
  }
  directory.OnDisconnected();
}

void DirectoryFeed::Adopt(const v1::DiscoveryUpdate& update) {
  mesh::Directory& directory = server_.directory();
  if (!update.withheld().empty()) {
    Log(Severity::kInfo, "awaiting discovery", {{"reason", update.withheld()}});
    server_.ExplainWait(server::Need::kDiscovery, update.withheld());
  }
  if (update.has_networks()) directory.SetNetworks(rpc::ReadNetworks(update.networks()));
  for (const v1::Answer& answer : update.answers()) {
    if (const std::optional<PeerAddress> address = rpc::ReadAddress(answer.address())) {
      directory.Answer(*address, rpc::ReadDestination(answer));
    }
  }
  seen_ = update.version();
}

}  // namespace outrider::sidecar
