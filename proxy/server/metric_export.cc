#include "proxy/server/metric_export.h"

#include <map>

#include "metrics/exposition.h"

namespace outrider {
namespace {

using metrics::Exposition;
using metrics::Family;
using metrics::Labels;

constexpr Family kReadBufferSize = {"outrider_read_buffer_size_bytes",
                                    "The read size in force at each read."};
constexpr Family kReadBufferResizes = {"outrider_read_buffer_resizes_total",
                                       "Times that a connection's read size doubled or halved."};
constexpr Family kBufferMemory = {"outrider_buffer_memory_bytes", "Memory in buffer blocks."};
constexpr Family kTaskLatency = {"outrider_task_latency_seconds",
                                 "Time from a task's wake-up to its start.",
                                 metrics::ShortTimeScale::kBounds};
constexpr Family kTaskRun = {"outrider_task_run_seconds", "Time from a task's start to its end.",
                             metrics::ShortTimeScale::kBounds};
constexpr Family kLoopTurn = {
    "outrider_loop_turn_seconds",
    "Time that a turn of a worker's loop took, without its wait for events."};
constexpr Family kWorkerBusy = {"outrider_worker_busy_seconds_total",
                                "Time that a worker spent on anything but waiting for events."};
constexpr Family kWorkerProfiling = {"outrider_worker_profiling",
                                     "1 while a worker records its tasks' times."};
constexpr Family kRequests = {"outrider_requests_total",
                              "Requests ended. Code 499 is a client that left before any answer."};
constexpr Family kRequestsActive = {"outrider_requests_active", "Requests in progress."};
constexpr Family kRequestDuration = {"outrider_request_duration_seconds",
                                     "Time from a request's head to the end of its response."};
constexpr Family kUpstreamResponse = {
    "outrider_upstream_response_seconds",
    "Time from sending a request's head to the response's head: the application's share."};
constexpr Family kProxyDelay = {
    "outrider_proxy_delay_seconds",
    "Time that both heads spent in the proxy, the wait for a connection included."};
constexpr Family kLocalReplies = {"outrider_local_replies_total",
                                  "Errors that the proxy answered itself, by RFC 9209 type."};
constexpr Family kLimitHits = {"outrider_limit_hits_total",
                               "Times that a peer met a limit, by its option."};
constexpr Family kConnections = {"outrider_connections", "Open connections."};
constexpr Family kDrainPhase = {"outrider_drain_phase", "1 for the process's current drain phase."};
constexpr Family kConfigVersion = {"outrider_config_version",
                                   "The version of the config in force."};
constexpr Family kAccessLogDropped = {"outrider_access_log_dropped_total",
                                      "Access-log lines lost because the file did not take them."};
constexpr Family kCertificateExpiry = {"outrider_tls_certificate_expiry_timestamp_seconds",
                                       "When the first certificate in a file in use expires."};
constexpr Family kTlsReloadFailures = {"outrider_tls_reload_failures_total",
                                       "Checks that found TLS files changed and unusable."};

void AddTransports(const TransportStats& stats, Exposition& out) {
  for (size_t protocol = 0; protocol < kProtocolNames.size(); ++protocol) {
    for (size_t side = 0; side < kSideNames.size(); ++side) {
      const Labels labels = {{"protocol", std::string(kProtocolNames[protocol])},
                             {"side", std::string(kSideNames[side])}};
      out.AddGauge(kConnections, labels, stats.cells[protocol][side].connections.value());
      out.AddHistogram(kReadBufferSize, labels, stats.cells[protocol][side].read_sizes);
    }
  }
  out.AddCounter(kReadBufferResizes, {{"direction", "grow"}}, stats.read_size_grew.value());
  out.AddCounter(kReadBufferResizes, {{"direction", "shrink"}}, stats.read_size_shrank.value());
}

void AddLoop(const Loop& loop, size_t worker, Exposition& out) {
  loop.stats().ForEach([&](std::string_view task, std::string_view of, const TaskTimes& times) {
    const Labels labels = {{"task", std::string(task)}, {"class", std::string(of)}};
    out.AddHistogram(kTaskLatency, labels, times.latency);
    out.AddHistogram(kTaskRun, labels, times.run);
  });
  const TurnStats& turns = loop.turn_stats();
  const Labels labels = {{"worker", std::to_string(worker)}};
  out.AddHistogram(kLoopTurn, {}, turns.times());
  out.AddCounter(kWorkerBusy, labels, turns.times().sum() / 1e9);
  out.AddGauge(kWorkerProfiling, labels, turns.profiling() ? 1 : 0);
}

void AddWorker(const Worker& worker, Exposition& out) {
  AddTransports(worker.transport_stats(), out);
  if (const BlockPool::Usage* usage = worker.buffer_usage()) {
    out.AddGauge(kBufferMemory, {{"state", "in_use"}}, usage->in_use_bytes.value());
    out.AddGauge(kBufferMemory, {{"state", "pooled"}}, usage->pooled_bytes.value());
  }
  for (size_t limit = 0; limit < kLimitNames.size(); ++limit) {
    out.AddCounter(kLimitHits, {{"limit", std::string(kLimitNames[limit])}},
                   worker.limit_hits().counts[limit].value());
  }
  for (size_t type = 0; type < kErrorTypeNames.size(); ++type) {
    out.AddCounter(kLocalReplies, {{"reason", std::string(kErrorTypeNames[type])}},
                   worker.local_replies()[type].value());
  }
}

void AddRoute(const std::string& listener, const std::string& route, const RouteStats& stats,
              Exposition& out) {
  out.AddHistogram(kRequestDuration, {{"listener", listener}, {"route", route}}, stats.duration);
  stats.requests.ForEach([&](uint32_t key, uint64_t count) {
    const auto protocol = static_cast<size_t>(RouteStats::ProtocolOf(key));
    out.AddCounter(kRequests,
                   {{"listener", listener},
                    {"route", route},
                    {"protocol", std::string(kProtocolNames[protocol])},
                    {"code", std::to_string(RouteStats::StatusOf(key))}},
                   count);
  });
}

void AddListener(const Snapshot::Listener& listener, Exposition& out) {
  const std::string& name = listener.identity->name;
  for (const auto& stats : listener.stats) {
    out.AddGauge(kRequestsActive, {{"listener", name}}, stats->active_requests.value());
    out.AddHistogram(kProxyDelay, {{"listener", name}}, stats->proxy_delay);
    if (stats->unrouted.duration.total() > 0) AddRoute(name, "", stats->unrouted, out);
  }
  for (const Snapshot::Route& route : listener.routes) {
    for (const auto& stats : route.stats) AddRoute(name, route.config.name, *stats, out);
  }
}

void AddTls(const Snapshot& snapshot, Exposition& out) {
  std::map<std::string, int64_t> expiries;  // Several may use one file.
  for (const tls::Credentials* credentials : snapshot.credentials()) {
    out.AddCounter(kTlsReloadFailures, {}, credentials->reload_failures());
    for (const auto& [file, time] : credentials->Expiries()) expiries[file] = time;
  }
  for (const auto& [file, time] : expiries)
    out.AddGauge(kCertificateExpiry, {{"file", file}}, time);
}

}  // namespace

Exposition ExportMetrics(const Snapshot& snapshot, const Workers& workers, DrainPhase phase,
                         const AccessLog& access_log) {
  Exposition out;
  for (size_t index = 0; index < workers.all().size(); ++index) {
    AddLoop(workers.all()[index]->loop(), index, out);
    AddWorker(*workers.all()[index], out);
  }
  for (const Snapshot::Listener& listener : snapshot.listeners) AddListener(listener, out);
  for (const Snapshot::Upstream& upstream : snapshot.upstreams) {
    for (const auto& stats : upstream.stats) {
      out.AddHistogram(kUpstreamResponse, {{"upstream", upstream.name}}, stats->response_time);
    }
  }
  AddTls(snapshot, out);
  for (const DrainPhase each :
       {DrainPhase::kServing, DrainPhase::kLameDuck, DrainPhase::kClosing, DrainPhase::kDrained}) {
    out.AddGauge(kDrainPhase, {{"phase", std::string(Name(each))}}, each == phase ? 1 : 0);
  }
  out.AddGauge(kConfigVersion, {}, snapshot.version);
  out.AddCounter(kAccessLogDropped, {}, access_log.dropped());
  return out;
}

}  // namespace outrider
