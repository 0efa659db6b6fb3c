#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "proxy/tls/credentials.h"

namespace outrider::server {

// The TLS credentials of one snapshot's listeners, or of its upstreams. Each name's credentials
// succeed those that it had in the snapshot before, and so decide about its open connections.
template <typename Credentials>
class CredentialsByName {
 public:
  // `former_name` is what `previous` called the same listener or upstream.
  template <typename Settings>
  absl::StatusOr<std::shared_ptr<Credentials>> Add(const std::string& name,
                                                   const Settings& settings,
                                                   const CredentialsByName& previous,
                                                   const std::string& former_name) {
    if (auto added = Find(in_force_, name)) return added;
    std::shared_ptr<Credentials> credentials = Find(previous.in_force_, former_name);
    if (credentials == nullptr || credentials->settings() != settings) {
      const auto loaded = Load(settings, previous);
      if (!loaded.ok()) return loaded.status();
      const auto remnant = Find(previous.remnants_, former_name);
      credentials = (*loaded)->Succeeding(remnant ? remnant.get() : credentials.get());
    }
    if (WithSettings(settings) == nullptr) distinct_.push_back(credentials);
    if (credentials->verifies_peers()) succeeded_.insert(former_name);
    return in_force_[name] = credentials;
  }

  // Once all are added. Connections outlast their listener or upstream, and trust that is withdrawn
  // later must still reach them.
  void KeepRemnantsOf(const CredentialsByName& previous) {
    for (const auto& [name, remnant] : previous.remnants_) {
      if (!succeeded_.contains(name) && !remnant->IsSpent()) remnants_[name] = remnant;
    }
    for (const auto& [name, credentials] : previous.in_force_) {
      if (succeeded_.contains(name) || !credentials->verifies_peers()) continue;
      remnants_[name] = credentials->Remnant();
    }
  }

  // All that must be refreshed.
  void AppendTo(std::vector<tls::Credentials*>& all) const {
    for (const auto& [name, credentials] : in_force_) all.push_back(credentials.get());
    for (const auto& [name, remnant] : remnants_) all.push_back(remnant.get());
  }

 private:
  template <typename Map>
  static typename Map::mapped_type Find(const Map& by_name, const std::string& name) {
    const auto found = by_name.find(name);
    return found != by_name.end() ? found->second : nullptr;
  }

  template <typename Settings>
  std::shared_ptr<Credentials> WithSettings(const Settings& settings) const {
    const auto found = std::ranges::find(distinct_, settings, &Credentials::settings);
    return found != distinct_.end() ? *found : nullptr;
  }

  // Equal settings share their loaded files, and with those the session tickets.
  template <typename Settings>
  absl::StatusOr<std::shared_ptr<Credentials>> Load(const Settings& settings,
                                                    const CredentialsByName& previous) const {
    if (auto same = WithSettings(settings)) return same;
    if (auto same = previous.WithSettings(settings)) return same;
    return Credentials::Load(settings);
  }

  std::map<std::string, std::shared_ptr<Credentials>> in_force_;
  std::map<std::string, std::shared_ptr<tls::Credentials>> remnants_;
  std::vector<std::shared_ptr<Credentials>> distinct_;  // One of those in force for each setting.
  std::set<std::string> succeeded_;                     // Names in the snapshot before.
};

}  // namespace outrider::server
