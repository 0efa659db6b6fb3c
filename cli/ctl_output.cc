#include "cli/ctl_output.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "cli/message_text.h"
#include "cli/terminal.h"
#include "control/config/enum_word.h"
#include "control/config/quantity.h"

namespace outrider {
namespace {

using std::to_string;

std::string Word(v1::DrainPhase phase) {
  return config::EnumWord(v1::DrainPhase_descriptor(), phase);
}

std::string YesOrNo(bool value) { return value ? "yes" : "no"; }

std::string Counted(uint64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Age(const google::protobuf::Duration& age) {
  return age.seconds() == 0 ? "0s" : absl::FormatDuration(absl::Seconds(age.seconds()));
}

}  // namespace

std::string Describe(const v1::GetStatusResponse& status) {
  std::vector<TableRow> summary = {{"Phase", Word(status.phase())},
                                   {"Ready", YesOrNo(status.ready())},
                                   {"Config", absl::StrCat("version ", status.config_version(),
                                                           ", hash ", status.config_hash())},
                                   {"Instance", status.instance_id()},
                                   {"Release", status.release()},
                                   {"Started", TimeText(status.start_time())},
                                   {"Workers", to_string(status.workers())},
                                   {"Admin", status.admin_address()}};
  if (status.awaiting_policies()) {
    summary.push_back({"Policies", "awaited, and no caller is served until they come: " +
                                       status.awaiting_policies_reason()});
  }
  if (!status.config_file_error().empty()) {
    summary.push_back({"File", "refused: " + status.config_file_error()});
  }
  std::vector<TableRow> listeners = {
      {"LISTENER", "ADDRESS", "TLS", "PHASE", "CONNECTIONS", "REQUESTS"}};
  for (const v1::ListenerState& listener : status.listeners()) {
    listeners.push_back({listener.name(), listener.address(), YesOrNo(listener.tls()),
                         Word(listener.phase()), to_string(listener.connections()),
                         to_string(listener.active_requests())});
  }
  return FormatTable(summary) + "\n" + FormatTable(listeners);
}

std::string Describe(const v1::GetConfigResponse& config) {
  std::vector<TableRow> rows = {{"NAME", "VALUE", "LAYER"}};
  for (const v1::Setting& setting : config.settings()) {
    rows.push_back({setting.name(), setting.value(),
                    config::EnumWord(v1::Layer_descriptor(), setting.layer())});
  }
  return FormatTable(rows);
}

std::string Describe(const v1::DrainResponse& progress) {
  if (progress.phase() == v1::DRAIN_PHASE_DRAINED) {
    return absl::StrCat("drained: ", Counted(progress.finished_requests(), "request"),
                        " finished, ", progress.cut_requests(), " cut\n");
  }
  return absl::StrCat(Word(progress.phase()), ": ",
                      Counted(progress.open_connections(), "connection"), " open, ",
                      Counted(progress.active_requests(), "request"), " in progress\n");
}

std::string Describe(const v1::ResumeResponse& /*resumed*/) { return "serving\n"; }

std::string Describe(const v1::ListConnectionsResponse& list) {
  std::vector<TableRow> rows = {{"ID", "LISTENER", "PEER", "PROTOCOL", "TLS", "STREAMS",
                                 "READ_SIZE", "AGE", "WORKER", "DRAINING"}};
  for (const v1::Connection& connection : list.connections()) {
    rows.push_back(
        {to_string(connection.id()), connection.listener(), connection.peer(),
         OrDash(connection.protocol()), YesOrNo(connection.tls()), to_string(connection.streams()),
         config::FormatSize(static_cast<int64_t>(connection.read_size())), Age(connection.age()),
         to_string(connection.worker()), YesOrNo(connection.draining())});
  }
  return FormatTable(rows);
}

std::string Describe(const v1::ListEndpointsResponse& list) {
  std::vector<TableRow> rows = {
      {"UPSTREAM", "URL", "ADDRESS", "HEALTH", "ACTIVE", "REQUESTS", "FAILURES", "LAST_ERROR"}};
  for (const v1::EndpointState& endpoint : list.endpoints()) {
    rows.push_back({endpoint.upstream(), endpoint.url(), OrDash(endpoint.address()),
                    endpoint.health(), to_string(endpoint.active_requests()),
                    to_string(endpoint.requests()), to_string(endpoint.failures()),
                    endpoint.last_error()});
  }
  return FormatTable(rows);
}

std::string DescribeChange(const google::protobuf::RepeatedPtrField<v1::Change>& changes,
                           uint64_t version, bool validate_only) {
  std::string text = changes.empty() ? "No value differs.\n" : "";
  for (const v1::Change& change : changes) {
    if (change.has_old_value())
      text += Printable("- " + change.name() + ": " + change.old_value()) + "\n";
    if (change.has_new_value())
      text += Printable("+ " + change.name() + ": " + change.new_value()) + "\n";
  }
  return absl::StrCat(text, validate_only ? "Valid, and not applied. " : "", "Config version ",
                      version, " is in force.\n");
}

}  // namespace outrider
