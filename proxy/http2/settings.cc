#include "proxy/http2/settings.h"

#include <algorithm>
#include <array>

#include "proxy/http2/frame_writer.h"

namespace outrider::http2 {
namespace {

constexpr size_t kEntrySize = 6;
constexpr uint32_t kLargestMaxFrameSize = 0xffffff;

enum SettingId : uint8_t {
  kHeaderTableSize = 1,
  kEnablePush = 2,
  kMaxConcurrentStreams = 3,
  kInitialWindowSize = 4,
  kMaxFrameSize = 5,
  kEnableConnectProtocol = 8,
};

char* WriteEntry(SettingId id, uint32_t value, char* out) {
  return WriteNumber(value, 4, WriteNumber(id, 2, out));
}

}  // namespace

std::optional<Error> PeerSettings::Apply(std::string_view payload, Role receiver) {
  if (payload.size() % kEntrySize != 0) {
    return Error{ErrorCode::kFrameSizeError, "SETTINGS holds part of an entry"};
  }
  lowest_header_table_size = header_table_size;
  for (; !payload.empty(); payload.remove_prefix(kEntrySize)) {
    const uint32_t value = ReadNumber(payload.substr(2, 4));
    switch (ReadNumber(payload.substr(0, 2))) {
      case kHeaderTableSize:
        header_table_size = value;
        lowest_header_table_size = std::min(lowest_header_table_size, value);
        break;
      case kEnablePush:
        if (value > (receiver == Role::kServer ? 1 : 0)) {
          return Error{ErrorCode::kProtocolError, "SETTINGS_ENABLE_PUSH is out of range"};
        }
        break;
      case kMaxConcurrentStreams:
        max_concurrent_streams = value;
        break;
      case kInitialWindowSize:
        if (value > kMaxWindowSize) {
          return Error{ErrorCode::kFlowControlError, "SETTINGS_INITIAL_WINDOW_SIZE is too large"};
        }
        initial_window_size = value;
        break;
      case kMaxFrameSize:
        if (value < kDefaultMaxFrameSize || value > kLargestMaxFrameSize) {
          return Error{ErrorCode::kProtocolError, "SETTINGS_MAX_FRAME_SIZE is out of range"};
        }
        max_frame_size = value;
        break;
      case kEnableConnectProtocol:
        if (value > 1) {
          return Error{ErrorCode::kProtocolError,
                       "SETTINGS_ENABLE_CONNECT_PROTOCOL is out of range"};
        }
        enable_connect_protocol = value == 1;
        break;
      default:
        break;
    }
  }
  return std::nullopt;
}

void OwnSettings::Write(Role sender, Chain& out) const {
  std::array<char, 3 * kEntrySize> payload;
  char* at = sender == Role::kServer
                 ? WriteEntry(kMaxConcurrentStreams, max_concurrent_streams, payload.data())
                 : WriteEntry(kEnablePush, 0, payload.data());
  at = WriteEntry(kInitialWindowSize, initial_window_size, at);
  if (sender == Role::kServer) at = WriteEntry(kEnableConnectProtocol, 1, at);
  WriteFrame(FrameType::kSettings, 0, 0, {payload.data(), at}, out);
}

}  // namespace outrider::http2
