#include "control/controller/discovery/topics.h"

#include <memory>
#include <optional>

#include "control/rpc/discovery_messages.h"

namespace outrider::controller::discovery {
namespace {

Encoded EncodeAnswer(const PeerAddress& address, const mesh::Destination& destination) {
  v1::DiscoveryUpdate update;
  *update.add_answers() = rpc::WriteAnswer(address, destination);
  return std::make_shared<const std::string>(update.SerializeAsString());
}

}  // namespace

void Topics::Follow(Follower& follower, const PeerAddress& address) {
  Topic& topic = topics_[address];
  std::optional<Resolution> resolution;
  if (topic.followers.empty()) {
    topic.scope = resolution.emplace(catalog_, trust_domain_, address).scope();
    topic.is_known = resolution->is_known();
  }
  Encoded& answer = topic.answers[follower.locality.Within(topic.scope)];
  if (!answer) {
    if (!resolution) resolution.emplace(catalog_, trust_domain_, address);
    answer = EncodeAnswer(address, resolution->For(follower.locality));
  }
  if (topic.followers.insert(&follower).second) ++follow_count_;
  follower.addresses.insert(address);
  if (Withholds(topic)) {
    follower.withheld.insert(address);
  } else {
    follower.mailbox.Put(address, answer);
  }
}

void Topics::Release(Follower& follower) {
  for (const PeerAddress& address : std::exchange(follower.withheld, {})) Follow(follower, address);
}

void Topics::Drop(Follower& follower, const PeerAddress& address) {
  const auto topic = topics_.find(address);
  if (topic == topics_.end() || topic->second.followers.erase(&follower) == 0) return;
  if (topic->second.followers.empty()) topics_.erase(topic);
  --follow_count_;
  follower.mailbox.Withdraw(address);
  follower.withheld.erase(address);
  follower.addresses.erase(address);
}

void Topics::DropAll(Follower& follower) {
  for (const PeerAddress& address : std::exchange(follower.addresses, {})) Drop(follower, address);
}

void Topics::Refresh(const Ip& ip, absl::FunctionRef<void(Follower&)> on_mail) {
  for (auto entry = topics_.lower_bound(PeerAddress(ip, 0));
       entry != topics_.end() && entry->first.ip() == ip; ++entry) {
    auto& [address, topic] = *entry;
    const Resolution resolution(catalog_, trust_domain_, address);
    const Scope scope_before = std::exchange(topic.scope, resolution.scope());
    topic.is_known = resolution.is_known();
    const std::map<Locality, Encoded> before = std::exchange(topic.answers, {});
    for (Follower* follower : topic.followers) {
      const Encoded& had = before.at(follower->locality.Within(scope_before));
      Encoded& answer = topic.answers[follower->locality.Within(topic.scope)];
      if (!answer) {
        answer = EncodeAnswer(address, resolution.For(follower->locality));
        if (*answer == *had) answer = had;
      }
      if (Withholds(topic)) {
        follower->withheld.insert(address);
        continue;
      }
      const bool is_owed = follower->withheld.erase(address) > 0;
      if (!is_owed && (answer == had || *answer == *had)) continue;
      follower->mailbox.Put(address, answer);
      on_mail(*follower);
    }
  }
}

}  // namespace outrider::controller::discovery
