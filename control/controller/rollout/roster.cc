#include "control/controller/rollout/roster.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/config/fleet/message_json.h"

namespace outrider::rollout {

void Roster::SetPolicies(std::shared_ptr<const PolicySet> policies) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<const PolicySet> before = std::exchange(policies_, std::move(policies));
  configs_.clear();
  for (auto& [stream, member] : members_) {
    // Otherwise `Supply` would only find that there is nothing to send.
    const std::string& its_namespace = member.sidecar->namespace_();
    if (&before->In(its_namespace) != &policies_->In(its_namespace) ||
        member.version < member.sidecar->store_version()) {
      Supply(member);
    }
  }
}

absl::StatusOr<uint64_t> Roster::Join(Link& link, v1::Sidecar sidecar) {
  const std::lock_guard lock(mutex_);
  if (!policies_) return absl::UnavailableError(kUnreadStore);
  if (members_.size() >= max_streams_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this replica has ", max_streams_, " sidecars; run more replicas",
                     max_streams_ < kMaxStreams ? ", or raise the open-file limit" : ""));
  }
  Member& member = members_[++last_stream_];
  member.link = &link;
  member.sidecar = std::make_shared<const v1::Sidecar>(std::move(sidecar));
  Supply(member);
  return last_stream_;
}

void Roster::Update(uint64_t stream, v1::Sidecar sidecar) {
  const std::lock_guard lock(mutex_);
  Member& member = members_.at(stream);
  sidecar.set_instance_id(member.sidecar->instance_id());
  sidecar.set_name(member.sidecar->name());
  sidecar.set_namespace_(member.sidecar->namespace_());
  if (member.is_relabelled) *sidecar.mutable_labels() = member.sidecar->labels();
  member.sidecar = std::make_shared<const v1::Sidecar>(std::move(sidecar));
  Supply(member);
}

void Roster::Relabel(uint64_t stream,
                     const std::vector<std::pair<std::string, std::string>>& labels) {
  const std::lock_guard lock(mutex_);
  Member& member = members_.at(stream);
  v1::Sidecar sidecar = *member.sidecar;
  *sidecar.mutable_labels() = {labels.begin(), labels.end()};
  member.is_relabelled = true;
  member.sidecar = std::make_shared<const v1::Sidecar>(std::move(sidecar));
  Supply(member);
}

void Roster::Leave(uint64_t stream) {
  const std::lock_guard lock(mutex_);
  members_.erase(stream);
}

void Roster::Supply(Member& member) {
  Selection selection(*policies_, *member.sidecar);
  const bool was_told = std::exchange(member.withheld, selection.withheld) == selection.withheld;
  if (!selection.withheld.empty()) {
    member.is_supplied = false;
    v1::SidecarCommand command;
    command.mutable_assignment()->set_withheld(selection.withheld);
    if (!was_told) member.link->Send(std::move(command));
    return;
  }
  // The sidecar ignored the last one if it had heard from a replica that was further ahead.
  const uint64_t seen = member.sidecar->store_version();
  const bool has_caught_up = member.version < seen && seen <= policies_->version();
  if (member.is_supplied && !has_caught_up && selection.trial == member.trial &&
      fleet::SameRevisions(selection.ids, member.ids)) {
    return;
  }
  v1::SidecarCommand command;
  v1::Assignment& assignment = *command.mutable_assignment();
  assignment.set_store_version(policies_->version());
  assignment.set_trial(selection.trial);
  for (int i = 0; const v1::PolicyRevision* revision : selection.revisions) {
    std::string& config = configs_[revision];
    if (config.empty()) config = fleet::ToJson(revision->spec().config());
    v1::AssignedPolicy& policy = *assignment.add_policies();
    *policy.mutable_id() = selection.ids[i++];
    policy.set_config(config);
  }
  member.is_supplied = true;
  member.ids = std::move(selection.ids);
  member.trial = selection.trial;
  member.version = policies_->version();
  ++assignments_sent_;
  member.link->Send(std::move(command));
}

Roster::Streams Roster::Local() const {
  const std::lock_guard lock(mutex_);
  Streams streams;
  for (const auto& [stream, member] : members_) {
    streams.emplace_hint(streams.end(), stream, member.sidecar);
  }
  return streams;
}

Sidecars Roster::All(absl::Time now) {
  Sidecars all;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(followers_,
                  [now](const auto& f) { return now - f.second.heard > kRelayLifetime; });
    for (const auto& [stream, member] : members_) all.push_back(member.sidecar);
    for (const auto& [name, follower] : followers_) {
      for (const auto& [stream, sidecar] : follower.streams) all.push_back(sidecar);
    }
  }
  // A stream that broke unnoticed lingers beside the sidecar's new one.
  const auto identity = [](const auto& s) { return std::tie(s->namespace_(), s->instance_id()); };
  std::ranges::sort(all, [&](const auto& a, const auto& b) {
    const auto order = identity(a) <=> identity(b);
    return order != 0 ? order < 0 : a->sequence() > b->sequence();
  });
  all.erase(std::ranges::unique(all, {}, identity).begin(), all.end());
  return all;
}

void Roster::Order(const v1::OrderSidecarsRequest& request) {
  const std::set<std::string> ids(request.instance_ids().begin(), request.instance_ids().end());
  const auto is_meant = [&](const v1::Sidecar& sidecar) {
    return sidecar.namespace_() == request.namespace_() && ids.contains(sidecar.instance_id());
  };
  v1::SidecarCommand command;
  *command.mutable_order() = request.order();
  const std::lock_guard lock(mutex_);
  for (auto& [stream, member] : members_) {
    if (is_meant(*member.sidecar)) member.link->Send(command);
  }
  for (auto& [name, follower] : followers_) {
    if (std::ranges::any_of(follower.streams, [&](const auto& s) { return is_meant(*s.second); })) {
      *follower.waiting.add_orders() = request;
    }
  }
}

absl::StatusOr<v1::RelayResponse> Roster::Relay(const v1::RelayRequest& request, absl::Time now) {
  const std::lock_guard lock(mutex_);
  if (request.whole()) {
    followers_[request.replica()] = {};
  } else if (!followers_.contains(request.replica())) {
    return absl::FailedPreconditionError("the leader needs all of this replica's sidecars");
  }
  Follower& follower = followers_[request.replica()];
  follower.heard = now;
  follower.partial = request.partial();
  for (const auto& [stream, sidecar] : request.changed()) {
    follower.streams[stream] = std::make_shared<const v1::Sidecar>(sidecar);
  }
  for (const uint64_t stream : request.gone()) follower.streams.erase(stream);
  return std::exchange(follower.waiting, {});
}

bool Roster::Hears(const std::string& replica, absl::Time now) const {
  const std::lock_guard lock(mutex_);
  const auto found = followers_.find(replica);
  return found != followers_.end() && !found->second.partial &&
         now - found->second.heard <= kRelayFreshness;
}

uint64_t Roster::assignments_sent() const {
  const std::lock_guard lock(mutex_);
  return assignments_sent_;
}

}  // namespace outrider::rollout
