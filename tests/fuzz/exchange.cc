// A whole worker between a client, which sends the input, and an application: the application reads
// the requests that the access log says we read, and no others.
//
// The bits of the input's first byte choose an HTTP/2 application, a client that sends the HTTP/2
// preface first, and WebSocket compression.
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <future>
#include <list>
#include <string>
#include <vector>

#include "proxy/log/quote.h"
#include "proxy/net/socket.h"
#include "proxy/server/worker.h"
#include "tests/fuzz/application.h"
#include "tests/fuzz/socket.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

constexpr int64_t kMemoryLimit = int64_t{1} << 30;

enum Choice : uint8_t { kHttp2Application = 1, kHttp2Client = 2, kCompression = 4 };

class Application {
 public:
  explicit Application(bool http2) : http2_(http2) {}

  std::string url() const { return (http2_ ? "h2c://" : "http://") + listener_.address.ToString(); }

  // Returns whether anything had arrived.
  bool Serve() {
    bool busy = false;
    for (Fd fd; (fd = Fd(accept(listener_.fd.get(), nullptr, nullptr))).valid(); busy = true) {
      // With a reset for a close, no port waits in TIME_WAIT.
      constexpr linger kReset = {.l_onoff = 1, .l_linger = 0};
      setsockopt(fd.get(), SOL_SOCKET, SO_LINGER, &kReset, sizeof kReset);
      connections_.emplace_back(std::move(fd), http2_);
    }
    for (ApplicationConnection& connection : connections_) busy |= connection.Serve();
    return busy;
  }

  std::vector<Message> Quit() {
    std::vector<Message> requests;
    for (const ApplicationConnection& connection : connections_) {
      requests.insert(requests.end(), connection.requests().begin(), connection.requests().end());
    }
    listener_.fd.Close();
    connections_.clear();
    return requests;
  }

 private:
  bool http2_;
  ListeningSocket listener_ = ListeningSocket::Open(AddressText{.host = "127.0.0.1"}).value();
  std::list<ApplicationConnection> connections_;
};

ProxyConfig ConfigFor(const Application& application, size_t choice) {
  ProxyConfig config = {.listeners = {{.name = "web",
                                       .address = ":0",
                                       .routes = {{.name = "all", .backends = {{"a"}}}}}},
                        .upstreams = {{.name = "a", .endpoints = {application.url()}}}};
  config.options.log.access = AccessLogMode::kAll;
  config.options.log.query_values = true;
  if ((choice & kCompression) != 0) {
    config.options.websocket.compression = WebsocketCompression::kTerminate;
  }
  return config;
}

// Returns what the application read.
std::vector<Message> Converse(size_t choice, std::string_view input, const std::string& log_path) {
  Application application((choice & kHttp2Application) != 0);
  const auto snapshot = server::Snapshot::Build(ConfigFor(application, choice), {}, 1).value();
  const auto log = AccessLog::Open(log_path, 1).value();
  server::ProcessMemory memory = {kMemoryLimit, 1};
  server::Worker worker(0, Loop::Create().value(), *log, memory, [](const discovery::Update&) {});
  std::pair<Fd, Fd> ends = SocketPair();
  Fd& client = ends.first;
  worker.loop().Post([&] {
    worker.Adopt(*snapshot);
    ++worker.occupancy().count();
    worker.AddConnection(*snapshot->listeners[0].identity, std::move(ends.second), {}, 1);
  });
  const auto settle = [&] {
    for (int quiet_turns = 0; quiet_turns < 3;) {
      std::promise<void> turned;
      std::future<void> done = turned.get_future();
      worker.loop().Post([turned = std::move(turned)]() mutable { turned.set_value(); });
      done.wait();
      quiet_turns = application.Serve() || !Receive(client).empty() ? 0 : quiet_turns + 1;
    }
  };
  if ((choice & kHttp2Client) != 0) Send(client, kHttp2Preface);
  for (const std::string_view piece : Pieces(input)) {
    Send(client, piece);
    settle();
  }
  client.Close();
  settle();
  std::vector<Message> requests = application.Quit();
  settle();
  return requests;
}

std::string Member(std::string_view name, std::string_view value) {
  std::string member = "\"" + std::string(name) + "\":";
  AppendQuoted(member, value);
  return member;
}

bool Has(std::string_view line, const std::string& part) { return line.find(part) != line.npos; }

bool Describes(std::string_view line, const Message& request) {
  const size_t space = request.start.find(' ');
  // A request that names no host is logged so, and goes on with the endpoint's.
  const bool lent_host =
      request.authority.starts_with("127.0.0.1:") && Has(line, Member("authority", ""));
  return Has(line, Member("method", request.start.substr(0, space))) &&
         Has(line, Member("target", request.start.substr(space + 1))) &&
         (lent_host || Has(line, Member("authority", request.authority))) &&
         (!request.complete ||
          Has(line, "\"request_bytes\":" + std::to_string(request.body.size()) + ","));
}

}  // namespace

void Check(std::string_view input) {
  const Fd log_file(memfd_create("access log", 0));
  const std::string log_path = "/proc/self/fd/" + std::to_string(log_file.get());
  const size_t choice = TakeByte(input);
  const std::vector<Message> requests = Converse(choice, input, log_path);

  std::vector<std::string> lines;
  std::string log;
  std::ifstream file(log_path);
  for (std::string line; std::getline(file, line); log += line) lines.push_back(line);
  const std::string answered = "\"status\":" + std::string(ApplicationConnection::kStatus);
  // Requests can look alike, so each is counted with its like.
  for (const Message& request : requests) {
    const auto alike = [&](const Message& other) {
      return other.start == request.start && other.authority == request.authority &&
             (!request.complete || (other.complete && other.body.size() == request.body.size()));
    };
    const auto describes = [&](const std::string& line) { return Describes(line, request); };
    if (std::ranges::count_if(requests, alike) > std::ranges::count_if(lines, describes)) {
      RequireSame(request.Text(), log, "we read each request that the application read");
    }
  }
  for (const std::string& line : lines) {
    const auto read = [&](const Message& m) { return m.complete && Describes(line, m); };
    if (Has(line, answered) && std::ranges::none_of(requests, read)) {
      RequireSame(line, "", "the application read each request that we say it answered");
    }
  }
}

}  // namespace outrider::fuzz

// The access log's writer sleeps to gather lines, and every input would wait for its last sleep.
extern "C" int nanosleep(const timespec* /*duration*/, timespec* /*left*/) { return 0; }
