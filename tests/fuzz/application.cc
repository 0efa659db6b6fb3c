#include "tests/fuzz/application.h"

#include "proxy/http/upgrade.h"
#include "tests/fuzz/socket.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {

bool ApplicationConnection::Serve() {
  const std::string bytes = Receive(fd_);
  if (bytes.empty()) return false;
  Send(fd_, is_http2_ ? http2_.Feed(bytes) : switched_ ? Echo(bytes) : Answer(bytes));
  return true;
}

std::string ApplicationConnection::Answer(std::string_view bytes) {
  http1_.Feed(bytes);
  Require(requests().size() <= answered_ + 1, "no request comes before the last is answered");
  if (answered_ == requests().size() || !requests().back().complete) return "";
  const Message& request = requests()[answered_++];
  switched_ = EqualsIgnoringCase(request.upgrade, "websocket");
  if (!switched_) return "HTTP/1.1 " + std::string(kStatus) + " \r\nContent-Length: 0\r\n\r\n";
  return "HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: " +
         WebSocketAccept(request.websocket_key) + "\r\n\r\n";
}

// Messages go back still masked, which to the proxy is as good as any other payload.
std::string ApplicationConnection::Echo(std::string_view bytes) {
  using Result = websocket::FrameReader::Result;
  Chain out;
  for (unread_ += bytes; !unread_.empty();) {
    websocket::FrameStart start;
    start.size = frames_.Advance(unread_.size());
    if (start.size > 0) {
      out.Append(unread_.substr(0, start.size));
    } else {
      const Result result = frames_.Start(unread_, {.masked = true}, start);
      RequireSame(start.fault, "", "no bad frame reaches the application");
      if (result == Result::kNeedsInput) break;
      start.header.key.reset();
      WriteHeader(start.header, out);
      if (start.header.control()) out.Append(start.control_payload());
    }
    unread_.erase(0, start.size);
  }
  return out.ToString();
}

}  // namespace outrider::fuzz
