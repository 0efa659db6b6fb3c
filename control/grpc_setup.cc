#include "control/grpc_setup.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"
#include "proxy/log/log.h"
#include "proxy/net/address.h"
#include "proxy/net/socket.h"
#include "proxy/tls/credentials.h"

namespace outrider {
namespace {

constexpr size_t kMaxUserBytes = 256;
constexpr unsigned kTlsRefreshSeconds = 1;
constexpr int kMaxResponseBytes = 256 << 20;

// At debug level: whatever matters in them also comes back as a status.
void LogGrpcDiagnostics() {
  gpr_set_log_function([](gpr_log_func_args* event) {
    LogThrottled(Severity::kDebug, "grpc", {{"detail", event->message}});
  });
}

// `address` in gRPC's spelling. No host becomes `default_host`.
std::string ToGrpcAddress(const AddressText& address, const std::string& default_host) {
  if (!address.unix_path.empty()) {
    // gRPC reads it as a URI.
    return "unix:" +
           absl::StrReplaceAll(address.unix_path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  }
  const std::string& host = address.host.empty() ? default_host : address.host;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", address.port)
                                      : absl::StrCat(host, ":", address.port);
}

// The one address to bind. Given a name, gRPC would settle for whichever of its addresses is free,
// and so let a second process start.
absl::StatusOr<AddressText> ChooseAddress(const ControlSettings& settings,
                                          absl::string_view tls_needed = "TLS") {
  absl::StatusOr<AddressText> text = AddressText::Parse(settings.address);
  if (!text.ok() || !text->unix_path.empty()) return text;
  const absl::StatusOr<std::vector<Address>> addresses = Address::Resolve(*text);
  if (!addresses.ok()) return addresses.status();
  if (!addresses->front().IsLoopback() && settings.certificate.key.empty()) {
    return Invalid(Quoted(settings.address), " is beyond loopback, so it needs ", tls_needed);
  }
  return text->host.empty() ? text : AddressText::Parse(addresses->front().ToString());
}

std::shared_ptr<grpc::ServerCredentials> NewCredentials(const ControlSettings& settings,
                                                        ClientCertificate need) {
  if (settings.certificate.key.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          settings.certificate.key, settings.certificate.certificate, settings.client_ca,
          kTlsRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  if (!settings.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(need == ClientCertificate::kRequired
                                      ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                      : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> NewCredentials(
    const ControlTarget& target) {
  if (!target.UsesTls()) return grpc::InsecureChannelCredentials();
  // gRPC does not say what is wrong with a file.
  if (const auto loaded = tls::ClientCredentials::Load(target.tls); !loaded.ok()) {
    return loaded.status();
  }
  grpc::SslCredentialsOptions options;
  const tls::KeyPairFiles& pair = target.tls.client_certificate;
  for (const auto& [path, pem] : {std::pair(&target.tls.ca, &options.pem_root_certs),
                                  std::pair(&pair.certificate, &options.pem_cert_chain),
                                  std::pair(&pair.key, &options.pem_private_key)}) {
    if (path->empty()) continue;
    absl::StatusOr<std::string> content = ReadBoundedFile(*path);
    if (!content.ok()) return content.status();
    *pem = *std::move(content);
  }
  return grpc::SslCredentials(options);
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

Author AuthorOf(const grpc::ServerContextBase& context) {
  Author author = {.source = "control",
                   .by = absl::StrReplaceAll(
                       context.peer(), {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}})};
  // A certificate's first alternative name, or its common name if it has none.
  const std::vector<grpc::string_ref> names = context.auth_context()->GetPeerIdentity();
  if (!names.empty()) {
    author.by = absl::StrCat(std::string(names[0].begin(), names[0].end()), " at ", author.by);
  }
  const auto user = context.client_metadata().find(kUserMetadataKey);
  if (user != context.client_metadata().end()) {
    author.user.assign(user->second.data(), std::min(user->second.size(), kMaxUserBytes));
  }
  return author;
}

absl::Status CheckGrpcPort(const ControlSettings& settings, absl::string_view tls_needed) {
  const absl::StatusOr<AddressText> address = ChooseAddress(settings, tls_needed);
  absl::Status status = address.status();
  if (status.ok() && !settings.certificate.key.empty()) {
    status = tls::ServerCredentials::Load({{settings.certificate}, settings.client_ca}).status();
  }
  // gRPC would unlink a Unix socket that another process is serving on.
  return status.ok() ? ListeningSocket::Open(*address).status() : status;
}

absl::StatusOr<GrpcServer> StartGrpcServer(const ControlSettings& settings, ClientCertificate need,
                                           const char* service_name,
                                           absl::FunctionRef<void(grpc::ServerBuilder&)> prepare) {
  absl::StatusOr<AddressText> address = ChooseAddress(settings);
  if (!address.ok()) return address.status();
  LogGrpcDiagnostics();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  prepare(builder);
  int port = 0;
  builder.AddListeningPort(ToGrpcAddress(*address, "::"), NewCredentials(settings, need), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return absl::FailedPreconditionError("cannot listen on " + settings.address);
  server->GetHealthCheckService()->SetServingStatus(service_name, true);
  address->port = static_cast<uint16_t>(port);
  return GrpcServer{std::move(server), address->unix_path.empty() ? ToGrpcAddress(*address, "::")
                                                                  : "unix:" + address->unix_path};
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const ControlTarget& target,
                                                           grpc::ChannelArguments arguments) {
  const absl::StatusOr<AddressText> address = AddressText::Parse(target.address);
  if (!address.ok()) return About("control address " + Quoted(target.address), address.status());
  LogGrpcDiagnostics();
  const auto credentials = NewCredentials(target);
  if (!credentials.ok()) return credentials.status();
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  // A pod's http_proxy is meant for its application.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!target.server_name.empty()) arguments.SetSslTargetNameOverride(target.server_name);
  const std::string name = ToGrpcAddress(*address, "127.0.0.1");
  return grpc::CreateCustomChannel(address->unix_path.empty() ? "dns:///" + name : name,
                                   *credentials, arguments);
}

// gRPC gives the cause only as text.
bool IsRefusedConnection(const grpc::Status& status) {
  return absl::StrContains(status.error_message(), "Connection refused") ||
         absl::StrContains(status.error_message(), "No such file");
}

}  // namespace outrider
