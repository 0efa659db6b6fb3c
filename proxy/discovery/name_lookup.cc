#include "proxy/discovery/name_lookup.h"

#include <algorithm>

#include "proxy/net/socket.h"

namespace outrider::discovery {

using Kind = NameQuery::Result::Kind;

NameLookup::NameLookup(Loop& loop, std::string host, uint16_t port, Callback done)
    : loop_(loop),
      host_(std::move(host)),
      port_(port),
      done_(done),
      unasked_(NameQuery::SearchList(host_)) {
  answer_.ttl = Duration::max();
  Ask(NameQuery::Source::kHostsFile, host_);
}

void NameLookup::Ask(NameQuery::Source source, std::string name) {
  asked_ = std::move(name);
  pending_ = queries_.size();
  for (size_t i = 0; i < queries_.size(); ++i) {
    if (queries_[i]) loop_.Retire(std::move(queries_[i]));
    queries_[i] = std::make_unique<NameQuery>(loop_, source, asked_, kFamilies[i], port_,
                                              Callback::To<&NameLookup::OnResult>(this));
  }
}

void NameLookup::OnResult() {
  if (--pending_ > 0) return;
  const auto any = [this](Kind kind) {
    return std::ranges::any_of(queries_, [kind](auto& q) { return q->result().kind == kind; });
  };
  for (size_t i = 0; i < queries_.size(); ++i) Take(queries_[i]->result(), kFamilies[i]);
  if (any(Kind::kFound)) {
    answer_.name = asked_;
    answer_.error = answer_.addresses.empty() ? "there is no route to any of its addresses" : "";
    return done_();
  }
  if (any(Kind::kTimedOut)) SkipSearchDomains();
  if (unasked_.empty()) return done_();
  std::string next = std::move(unasked_.front());
  unasked_.erase(unasked_.begin());
  Ask(NameQuery::Source::kDns, std::move(next));
}

void NameLookup::Take(const NameQuery::Result& result, int family) {
  // Report the first query that failed, rather than a later "no such name".
  if (answer_.unknown.empty()) answer_.error = result.error;
  if (result.kind == Kind::kFailed || result.kind == Kind::kTimedOut) {
    answer_.unknown.emplace(asked_, family);
  }
  for (const Address& address : result.addresses) {
    // Such as IPv6 addresses, in a pod that has none itself.
    if (!HasRouteTo(address)) continue;
    answer_.addresses.push_back(address);
    answer_.ttl = std::min(answer_.ttl, result.ttl);
  }
}

// After a timeout. Every search domain would time out too, so only the name as given is still
// tried.
void NameLookup::SkipSearchDomains() {
  std::erase_if(unasked_, [this](const std::string& name) {
    if (name == host_) return false;
    for (const int family : kFamilies) answer_.unknown.emplace(name, family);
    return true;
  });
}

}  // namespace outrider::discovery
