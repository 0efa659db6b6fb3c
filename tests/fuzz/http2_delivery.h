#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "proxy/buffer/chain.h"
#include "proxy/http/head.h"
#include "proxy/http1/message_writer.h"
#include "tests/fuzz/http1_witness.h"
#include "tests/fuzz/message.h"

namespace outrider::fuzz {

// One message as an HTTP/2 stream gives it to its handler. Its parts must come in order, and once
// it is complete, another parser must read the same message from what we write of it in HTTP/1.
class Delivery {
 public:
  explicit Delivery(Http1Witness::Reads reads) : reads_(reads) {}

  void OnHead(const Head& head, bool end);
  void OnData(const Chain& from, size_t size, bool end);
  void OnTrailers(const Head& trailers);

  bool begun() const { return writer_.begun(); }
  bool complete() const { return writer_.done(); }

 private:
  void Finish();

  Http1Witness::Reads reads_;
  std::vector<Message> messages_;  // One for each head.
  std::optional<uint64_t> length_;
  bool bodiless_ = false;
  http1::MessageWriter writer_;
  Chain written_;
};

}  // namespace outrider::fuzz
