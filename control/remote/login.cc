#include "control/remote/login.h"

#include <map>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "control/config/wording.h"

namespace outrider::remote {
namespace {

// What errors call the PEM texts.
constexpr char kCaName[] = "certificate-authority";
constexpr char kCertificateName[] = "client-certificate";
constexpr char kKeyName[] = "client-key";

}  // namespace

Login::Login(Context context) : context_(std::move(context)) {}

absl::StatusOr<std::shared_ptr<Login>> Login::Create(Context context) {
  std::shared_ptr<Login> login(new Login(std::move(context)));
  if (const std::string& path = login->context_.token_file; !path.empty()) {
    absl::StatusOr<rpc::TokenSource> source = rpc::FollowToken(path);
    if (!source.ok()) return source.status();
    login->read_token_ = *std::move(source);
  }
  const absl::StatusOr<Credentials> first = login->CurrentCredentials();
  if (!first.ok()) return first.status();
  kube::Client::Settings settings = {
      .url = login->context_.server,
      .ca_file = login->context_.ca.empty() ? "" : kCaName,
      .read_token = [self = login.get()] { return self->CurrentToken(); },
      .server_name = login->context_.server_name,
      .proxy = login->context_.proxy,
      .pems =
          [self = login.get(), first = *first] {
            // A plugin that fails is reported by `read_token`.
            const Credentials current = self->CurrentCredentials().value_or(first);
            return std::map<std::string, std::string>{{kCaName, self->context_.ca},
                                                      {kCertificateName, current.certificate},
                                                      {kKeyName, current.key}};
          }};
  if (!first->key.empty()) settings.client_certificate = {kCertificateName, kKeyName};
  absl::StatusOr<std::unique_ptr<kube::Client>> api = kube::Client::Create(settings);
  if (!api.ok()) return config::About("context " + login->context_.name, api.status());
  login->api_ = *std::move(api);
  return login;
}

absl::StatusOr<Credentials> Login::CurrentCredentials() {
  if (context_.plugin) {
    const std::lock_guard lock(mutex_);
    if (!issued_ || issued_->expiry <= absl::Now()) {
      absl::StatusOr<IssuedCredentials> issued = RunPlugin(*context_.plugin);
      if (!issued.ok()) return issued.status();
      issued_ = *std::move(issued);
    }
    return issued_->credentials;
  }
  Credentials credentials = context_.credentials;
  if (!read_token_) return credentials;
  absl::StatusOr<std::string> token = read_token_();
  if (!token.ok()) return token.status();
  credentials.token = *std::move(token);
  return credentials;
}

absl::StatusOr<std::string> Login::CurrentToken() {
  absl::StatusOr<Credentials> current = CurrentCredentials();
  if (!current.ok()) return current.status();
  return std::move(current->token);
}

}  // namespace outrider::remote
