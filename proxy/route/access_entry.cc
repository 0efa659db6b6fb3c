#include "proxy/route/access_entry.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "proxy/log/quote.h"

namespace outrider {
namespace {

// Of each text that a client chose, so that one request cannot fill the queue.
constexpr size_t kMaxTextSize = 8192;

void AppendText(std::string& out, std::string_view name, std::string_view text) {
  out.append(",\"").append(name).append("\":");
  AppendQuoted(out, text.substr(0, kMaxTextSize));
}

// They may be tokens or personal data. A fragment, which some clients do send, is treated alike.
std::string HideQueryValues(std::string_view target) {
  std::string hidden;
  size_t copied = 0;
  for (size_t at = target.find('=', target.find_first_of("?#")); at != std::string_view::npos;
       at = target.find('=', copied)) {
    hidden.append(target.substr(copied, at + 1 - copied));
    copied = std::min(target.find('&', at), target.size());
    if (copied > at + 1) hidden += "REDACTED";
  }
  return hidden.append(target.substr(copied));
}

}  // namespace

bool AccessEntry::IsWanted(const Options::Log& options) const {
  const bool error = failure != nullptr || failed || !failed_tries.empty();
  switch (options.access) {
    case AccessLogMode::kOff:
      return false;
    case AccessLogMode::kErrors:
      return error;
    case AccessLogMode::kSlow:
      return error || duration > options.slow_threshold;
    case AccessLogMode::kAll:
      break;
  }
  return true;
}

void AccessEntry::Format(absl::Time time, const Options::Log& options, std::string& out) const {
  out += absl::FormatTime(R"({"time":"%Y-%m-%dT%H:%M:%E3SZ")", time, absl::UTCTimeZone());
  AppendText(out, "listener", listener);
  AppendText(out, "route", route);
  AppendText(out, "upstream", upstream);
  AppendText(out, "peer", peer.ToString());
  AppendText(out, "protocol", protocol);
  AppendText(out, "method", request != nullptr ? request->method() : "");
  AppendText(out, "authority", request != nullptr ? request->authority() : "");
  const std::string_view target = request != nullptr ? request->target() : "";
  AppendText(out, "target", options.query_values ? std::string(target) : HideQueryValues(target));
  absl::StrAppendFormat(&out, R"(,"status":%d,"request_bytes":%d,"response_bytes":%d)", status,
                        request_bytes, response_bytes);
  absl::StrAppendFormat(&out, R"(,"duration_ms":%.3f)",
                        std::chrono::duration<double, std::milli>(duration).count());
  AppendText(out, "request_id", request != nullptr ? request->Value(FieldId::kXRequestId) : "");
  if (grpc_status) absl::StrAppendFormat(&out, R"(,"grpc_status":%d)", *grpc_status);
  if (!endpoint.empty()) AppendText(out, "endpoint", endpoint);
  for (const upstream::FailedTry& failed : failed_tries) {
    out += &failed == failed_tries.data() ? R"(,"failed_tries":[{"endpoint":)" : R"(,{"endpoint":)";
    AppendQuoted(out, failed.endpoint);
    AppendText(out, "error", failed.cause);
    out += &failed == &failed_tries.back() ? "}]" : "}";
  }
  if (failure != nullptr) {
    AppendText(out, "error", kErrorTypeNames[static_cast<size_t>(failure->type)]);
    AppendText(out, "error_detail", failure->detail);
  }
  out += "}\n";
}

}  // namespace outrider
