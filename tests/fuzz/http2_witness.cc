#include "tests/fuzz/http2_witness.h"

#include <utility>

#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

std::string_view Bytes(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

Http2Witness& Of(void* witness) { return *static_cast<Http2Witness*>(witness); }

}  // namespace

Http2Witness::Http2Witness(std::string status) : status_(std::move(status)) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t size, uint8_t, void* witness) {
        Of(witness).OnField(*frame, Bytes(name, name_size), Bytes(value, size));
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks,
      [](nghttp2_session*, uint8_t, int32_t id, const uint8_t* data, size_t size, void* witness) {
        Of(witness).MessageOn(id).body += Bytes(data, size);
        return 0;
      });
  nghttp2_session_callbacks_set_on_frame_recv_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame* frame, void* witness) {
        Of(witness).OnFrame(*frame);
        return 0;
      });
  // Its rules for the characters of paths and values are stricter than a proxy's may be.
  nghttp2_option* option = nullptr;
  nghttp2_option_new(&option);
  nghttp2_option_set_no_http_messaging(option, 1);
  nghttp2_session_server_new2(&session_, callbacks, this, option);
  nghttp2_option_del(option);
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, nullptr, 0);
}

std::string Http2Witness::Feed(std::string_view bytes) {
  const ssize_t taken = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  Require(std::cmp_equal(taken, bytes.size()), "what we write is HTTP/2");
  std::string output;
  const uint8_t* frame = nullptr;
  for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_, &frame)) > 0;) {
    Require(size < 4 || (frame[3] != NGHTTP2_GOAWAY && frame[3] != NGHTTP2_RST_STREAM),
            "nghttp2 has no complaint");
    output += Bytes(frame, size);
  }
  return output;
}

Message& Http2Witness::MessageOn(int32_t stream) {
  const auto [position, added] = positions_.try_emplace(stream, messages_.size());
  return added ? messages_.emplace_back() : messages_[position->second];
}

void Http2Witness::OnField(const nghttp2_frame& frame, std::string_view name,
                           std::string_view value) {
  Message& message = MessageOn(frame.hd.stream_id);
  if (name == ":method") {
    message.start.insert(0, std::string(value) + " ");
  } else if (name == ":path") {
    message.start += value;
  } else if (name == ":authority") {
    message.authority = value;
  } else if (name != ":scheme") {
    Require(nghttp2_check_header_name(reinterpret_cast<const uint8_t*>(name.data()), name.size()),
            "a field's name is a token in lower case");
    if (frame.headers.cat == NGHTTP2_HCAT_REQUEST) return message.AddField(name, value);
    message.AddTrailer(name, value);
  }
}

void Http2Witness::OnFrame(const nghttp2_frame& frame) {
  const nghttp2_frame_hd& header = frame.hd;
  if (header.type > NGHTTP2_HEADERS || (header.flags & NGHTTP2_FLAG_END_STREAM) == 0) return;
  MessageOn(header.stream_id).complete = true;
  std::string name = ":status";
  const nghttp2_nv status = {reinterpret_cast<uint8_t*>(name.data()),
                             reinterpret_cast<uint8_t*>(status_.data()), name.size(),
                             status_.size(), NGHTTP2_NV_FLAG_NONE};
  nghttp2_submit_response(session_, header.stream_id, &status, 1, nullptr);
}

}  // namespace outrider::fuzz
