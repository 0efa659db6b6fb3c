#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "proxy/event/fd.h"
#include "proxy/http2/frame_reader.h"
#include "proxy/http2/frame_writer.h"
#include "proxy/http2/settings.h"

namespace outrider::http2 {

// A client that sends request bodies, and knows its windows only from the frames that it reads.
class UploadingPeer {
 public:
  struct Upload {
    uint32_t id;
    int64_t window;
    uint64_t sent = 0;  // Without padding.
    bool ended = false;
    bool cancelled = false;
    bool answered = false;
    bool reset = false;  // By the server.
  };

  explicit UploadingPeer(Fd fd) : fd_(std::move(fd)), output_(kClientPreface) {
    WriteFrame(FrameType::kSettings, 0, 0, {}, output_);
  }

  Upload& Open() {
    const auto id = static_cast<uint32_t>(2 * uploads_.size() + 1);
    // POST http://a/, from HPACK's static table.
    WriteFieldBlock(id, "\x83\x86\x84\x01\x01\x61", /*end_stream=*/false, output_);
    return uploads_.emplace_back(Upload{id, settings_.initial_window_size});
  }

  // One DATA frame, cut down to what the windows allow. Returns its length.
  size_t Send(Upload& upload, size_t size, size_t padding = 0, bool end = false) {
    const size_t room = std::min({upload.window, window_, int64_t{kDefaultMaxFrameSize}});
    padding = std::min(padding, room);  // With its length byte.
    size = std::min(size, room - padding);
    std::string payload(size + padding, '\0');
    if (padding > 0) payload[0] = static_cast<char>(padding - 1);
    WriteFrame(FrameType::kData, (padding > 0 ? kPadded : 0) | (end ? kEndStream : 0), upload.id,
               payload, output_);
    upload.window -= std::ssize(payload);
    window_ -= std::ssize(payload);
    upload.sent += size;
    upload.ended = end;
    return payload.size();
  }

  void Cancel(Upload& upload) {
    WriteRstStream(upload.id, ErrorCode::kCancel, output_);
    upload.cancelled = true;
  }

  // Puts all but the last `kept` bytes of its frames on the wire, as far as the socket has room.
  void Write(size_t kept) {
    while (output_.size() > kept) {
      const std::string_view bytes = output_.front().substr(0, output_.size() - kept);
      const ssize_t sent = send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent <= 0) return;
      output_.Drop(sent);
    }
  }

  void Read() {
    const auto receive = [&](std::span<char> room) {
      return std::max<ssize_t>(recv(fd_.get(), room.data(), room.size(), 0), 0);
    };
    Frame frame;
    while (input_.Fill(1, receive) > 0) {
      while (reader_.Next(input_, kDefaultMaxFrameSize, frame) == FrameReader::Result::kFrame) {
        OnFrame(frame);
      }
    }
  }

  void Ping() {
    WriteFrame(FrameType::kPing, 0, 0, "12345678", output_);
    awaits_pong_ = true;
  }

  bool awaits_pong() const { return awaits_pong_; }
  int64_t window() const { return window_; }
  size_t opened() const { return uploads_.size(); }
  Upload& upload(uint32_t id) { return uploads_.at(id / 2); }

 private:
  void OnFrame(const Frame& frame) {
    switch (frame.type) {
      case FrameType::kSettings:
        if ((frame.flags & kAck) != 0) return;
        EXPECT_FALSE(settings_.Apply(frame.payload, Role::kClient));
        return WriteFrame(FrameType::kSettings, kAck, 0, {}, output_);
      case FrameType::kWindowUpdate:
        EXPECT_GT(Read31(frame.payload), 0);
        (frame.stream == 0 ? window_ : upload(frame.stream).window) += Read31(frame.payload);
        return;
      case FrameType::kHeaders:
        upload(frame.stream).answered = true;
        return;
      case FrameType::kRstStream:
        EXPECT_NE(ReadNumber(frame.payload), static_cast<uint32_t>(ErrorCode::kFlowControlError));
        upload(frame.stream).reset = true;
        return;
      case FrameType::kPing:
        awaits_pong_ = false;
        return;
      default:
        FAIL() << "a frame of type " << static_cast<int>(frame.type) << ": " << frame.payload;
    }
  }

  Fd fd_;
  Chain input_;
  Chain output_;
  FrameReader reader_{Role::kClient};
  PeerSettings settings_;
  std::deque<Upload> uploads_;
  int64_t window_ = kDefaultWindowSize;
  bool awaits_pong_ = false;
};

}  // namespace outrider::http2
