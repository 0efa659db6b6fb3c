#include "proxy/upstream/pool.h"

#include <algorithm>
#include <utility>

#include "proxy/upstream/link.h"

namespace outrider::upstream {
namespace {

// The least that RFC 9113 §6.5.2 recommends a server to allow.
constexpr size_t kUsualStreamLimit = 100;

}  // namespace

Pool::Pool(IoContext& io, std::shared_ptr<const Endpoint> endpoint, bool http1_only)
    : io_(io),
      endpoint_(std::move(endpoint)),
      http1_only_(http1_only),
      expected_capacity_(http1_only || endpoint_->url.scheme == EndpointUrl::Scheme::kHttp ||
                                 endpoint_->url.scheme == EndpointUrl::Scheme::kTcp
                             ? 1
                             : kUsualStreamLimit) {}

Pool::~Pool() {
  while (!links_.empty()) delete &links_.PopFront();
}

void Pool::SetTerms(const Terms& terms) {
  terms_ = terms;
  if (http1_pool_) http1_pool_->SetTerms(terms);
  if (!waiters_.empty()) io_.loop.Schedule(serve_task_, TaskClass::kNormal);
}

bool Pool::Overflows() const {
  const size_t room = AtCap() ? 0 : terms_.max_connections - connections_;
  return room < waiting_ && NeedsDials(dialing_ + room);
}

ClientConnection* Pool::Acquire(Waiter& waiter, bool fresh) {
  if (waiters_.empty()) {
    if (ClientConnection* connection = FindAvailable(fresh)) return connection;
  }
  waiter.fresh_ = fresh;
  waiters_.PushBack(waiter);
  ++waiting_;
  io_.loop.Schedule(serve_task_, TaskClass::kNormal);
  return nullptr;
}

void Pool::Cancel(Waiter& waiter) {
  if (!waiter.linked()) return;
  waiter.Unlink();
  --waiting_;
}

bool Pool::Sending() {
  for (const Link& link : links_) {
    if (link.sending()) return true;
  }
  return http1_pool_ && http1_pool_->Sending();
}

bool Pool::InUse() {
  for (const Link& link : links_) {
    if (link.in_use()) return true;
  }
  return http1_pool_ && http1_pool_->InUse();
}

Pool& Pool::Http1Only() {
  if (!http1_pool_) {
    http1_pool_ = std::make_unique<Pool>(io_, endpoint_, /*http1_only=*/true);
    http1_pool_->SetTerms(terms_);
  }
  return *http1_pool_;
}

void Pool::OnOptionsChanged() {
  if (http1_pool_) http1_pool_->OnOptionsChanged();
  for (Link& link : links_) link.OnOptionsChanged();
}

ClientConnection* Pool::FindAvailable(bool fresh) {
  for (Link& link : available_) {
    ClientConnection& connection = link.connection();
    if (!connection.CanOpenStream()) {
      link.ListNode<AvailableTag>::Unlink();
    } else if (!fresh || !connection.MayBeStale() || AtCap()) {
      return &connection;
    }
  }
  return nullptr;
}

void Pool::Serve() {
  for (Waiter& waiter : waiters_) {
    if (ClientConnection* connection = FindAvailable(waiter.fresh_)) {
      Cancel(waiter);
      waiter.OnConnection(*connection);
    } else if (!waiter.fresh_) {
      break;
    }
  }
  while (NeedsDials(dialing_) && !AtCap()) Dial(preferred_address_, /*attempt=*/0);
}

void Pool::Dial(size_t address, size_t attempt) {
  ++dialing_;
  ++connections_;
  links_.PushBack(*new Link(*this, address % endpoint_->addresses.size(), attempt));
}

void Pool::OnAvailable(Link& link) {
  available_.PushFront(link);
  if (!waiters_.empty()) io_.loop.Schedule(serve_task_, TaskClass::kNormal);
}

void Pool::OnDialed(size_t address, size_t capacity) {
  --dialing_;
  preferred_address_ = address;
  expected_capacity_ = capacity;
}

void Pool::OnDialFailed(const Failure& failure) {
  // Only those whom no other dial stands for, and none who begin to wait meanwhile.
  const size_t covered = dialing_ * expected_capacity_;
  for (size_t left = waiting_ - std::min(waiting_, covered); left > 0 && !waiters_.empty();
       --left) {
    Waiter& waiter = waiters_.front();
    Cancel(waiter);
    waiter.OnConnectFailed(failure);
  }
}

void Pool::Remove(Link& link) {
  if (AtCap() && !waiters_.empty()) io_.loop.Schedule(serve_task_, TaskClass::kNormal);
  --connections_;
  link.ListNode<Link>::Unlink();
  link.ListNode<AvailableTag>::Unlink();
  io_.loop.Retire(std::unique_ptr<Link>(&link));
}

}  // namespace outrider::upstream
