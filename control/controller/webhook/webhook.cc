#include "control/controller/webhook/webhook.h"

#include <chrono>
#include <span>
#include <thread>
#include <utility>

#include "control/controller/webhook/review.h"
#include "proxy/http/own_response.h"

namespace outrider::webhook {
namespace {

constexpr size_t kMaxConnections = 512;

// The API server takes objects of up to 3 MiB.
constexpr size_t kMaxReviewBytes = 4 << 20;
constexpr size_t kMaxHeldBytes = 64 << 20;

// As long as the API server waits, by the MutatingWebhookConfiguration.
constexpr std::chrono::seconds kBodyPatience(10);

// Connections come to a deleted pod until kube-proxy has synced.
constexpr std::chrono::seconds kRoutingPatience(3);

constexpr metrics::Family kReviews = {"outrider_controller_admissions_total",
                                      "New pods that the webhook was asked about."};

// In the order of Verdict.
constexpr auto kVerdictNames = std::to_array<const char*>({"meshed", "skipped", "refused"});

}  // namespace

class Webhook::Request final : public Stream::Handler, public ListNode<Request> {
 public:
  Request(Webhook& webhook, IoContext& io, Stream& stream)
      : webhook_(webhook),
        stream_(stream),
        timer_(io.loop.timers(), Callback::To<&Request::OnTimeout>(this)) {
    timer_.Set(io.loop.now() + kBodyPatience);
  }
  ~Request() override { Release(); }

 private:
  size_t Wanted() override { return BlockPool::kMaxCapacity; }

  void OnHead(HeadPtr head, bool end) override {
    head_only_ = head->method() == "HEAD";
    if (head->method() != "POST" || head->path() != "/inject")
      return Reply(404, "try POST /inject\n");
    if (end) OnWholeBody();
  }

  void OnData(Chain& from, size_t size, bool end) override {
    const size_t before = body_.size();
    if (before + size > kMaxReviewBytes) {
      from.Drop(size);
      return Reply(413, "a review may have at most 4 MiB\n");
    }
    if (!linked()) webhook_.holders_.PushBack(*this);
    webhook_.held_bytes_ += size;
    body_.resize(before + size);
    from.CopyTo(std::span(body_).subspan(before));
    from.Drop(size);
    if (end) return OnWholeBody();
    // Any pod can connect. The API server sends a review at once, so the oldest give way, and
    // bodies that are left unfinished keep out no other, whatever their sizes.
    Webhook& webhook = webhook_;  // This request may be among them.
    while (webhook.held_bytes_ > kMaxHeldBytes) {
      webhook.holders_.front().Reply(503, "too many large reviews are arriving at once\n");
    }
  }

  void OnTrailers(HeadPtr /*trailers*/) override { OnWholeBody(); }
  void OnCredit() override {}
  void OnTimeout() { Reply(408, "the review did not arrive in time\n"); }

  void OnFailure(const Failure& /*failure*/) override {
    Release();
    stream_.Close();
  }

  void OnWholeBody() {
    const absl::StatusOr<Answer> answer =
        Review(body_, webhook_.settings_,
               [this](const std::string& name) { return webhook_.SecurityLevelOf(name); });
    if (!answer.ok()) return Reply(400, std::string(answer.status().message()) + "\n");
    ++webhook_.verdicts_[static_cast<size_t>(answer->verdict)];
    Reply(200, answer->review, "application/json");
  }

  void Release() {
    timer_.Cancel();
    Unlink();
    webhook_.held_bytes_ -= std::exchange(body_, {}).size();
  }

  void Reply(uint16_t status, std::string_view body, std::string_view type = kPlainText) {
    Release();
    SendResponse(stream_, *NewResponse(status, type), body, head_only_);
    stream_.Close();
  }

  Webhook& webhook_;
  Stream& stream_;
  Timer timer_;
  std::string body_;
  bool head_only_ = false;
};

absl::StatusOr<std::unique_ptr<Webhook>> Webhook::Start(const std::string& address,
                                                        inject::MeshSettings settings,
                                                        kube::Api& api,
                                                        CertificateSource certificate) {
  const absl::StatusOr<AddressText> parsed = AddressText::Parse(address);
  if (!parsed.ok()) return parsed.status();
  std::unique_ptr<Webhook> webhook(new Webhook(std::move(settings), std::move(certificate)));
  Webhook& self = *webhook;
  if (!self.settings_.has_cni_plugin) self.FollowSecurityLevels(api);
  auto server = admin::LocalServer::Start(
      "webhook", *parsed, kMaxConnections,
      [&self](IoContext& io, Stream& stream) {
        return std::make_unique<Request>(self, io, stream);
      },
      [&self] { return self.NewSession(); });
  if (!server.ok()) return server.status();
  self.server_ = *std::move(server);
  return webhook;
}

Webhook::Webhook(inject::MeshSettings settings, CertificateSource certificate)
    : settings_(std::move(settings)), certificate_(std::move(certificate)) {}

// Only to explain a refusal: while this lags, Pod Security refuses the pod in its own words.
void Webhook::FollowSecurityLevels(kube::Api& api) {
  namespaces_.emplace(
      api, kube::Collection{.path = "/api/v1/namespaces", .plural = "namespaces"},
      [](const kube::Json& object) {
        return kube::TextAt(object, {"metadata", "labels", "pod-security.kubernetes.io/enforce"});
      },
      [this](const kube::Informer<std::string>::Update& update) {
        const std::lock_guard lock(mutex_);
        for (const kube::ObjectKey& key : update.changed) {
          const auto found = update.objects.find(key);
          if (found == update.objects.end()) {
            levels_.erase(key.second);
          } else {
            levels_[key.second] = *found->second;
          }
        }
      });
}

std::string Webhook::SecurityLevelOf(const std::string& its_namespace) {
  const std::lock_guard lock(mutex_);
  const auto found = levels_.find(its_namespace);
  return found == levels_.end() ? "" : found->second;
}

std::unique_ptr<tls::Session> Webhook::NewSession() {
  if (credentials_ != nullptr) {
    credentials_->Refresh();  // The texts are in memory, so this does not block.
  } else {
    const auto supply = [this] {
      const x509::KeyAndChain pair = certificate_();
      return std::map<std::string, std::string>{{"chain", pair.chain}, {"key", pair.key}};
    };
    credentials_ = tls::ServerCredentials::Load({.certificates = {{"chain", "key"}}}, supply)
                       .value_or(nullptr);
  }
  return credentials_ != nullptr ? credentials_->NewSession() : nullptr;
}

void Webhook::Drain() {
  server_->SendClientsAway();
  std::this_thread::sleep_for(kRoutingPatience);
}

void Webhook::AddMetrics(metrics::Exposition& out) const {
  for (size_t i = 0; i < verdicts_.size(); ++i) {
    out.AddCounter(kReviews, {{"result", kVerdictNames[i]}}, verdicts_[i].load());
  }
}

}  // namespace outrider::webhook
