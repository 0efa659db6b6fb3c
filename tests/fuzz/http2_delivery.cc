#include "tests/fuzz/http2_delivery.h"

#include <string>

#include "proxy/http/status.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {

void Delivery::OnHead(const Head& head, bool end) {
  Require(!begun(), "a message has one final head");
  Require(!head.interim() || !end, "an interim head does not end a message");
  messages_.emplace_back().AddHead(head);
  messages_.back().complete = head.interim();
  if (reads_ == Http1Witness::Reads::kRequests) {
    writer_.WriteRequest(head, end, /*keep_alive=*/true, written_);
  } else {
    const bool to_head = reads_ == Http1Witness::Reads::kResponsesToHead;
    bodiless_ = IsBodiless(head.status(), to_head);
    writer_.WriteResponse(head, end, /*keep_alive=*/true, {.head_request = to_head}, written_);
  }
  length_ = bodiless_ ? 0 : head.control().content_length;
  if (end) Finish();
}

void Delivery::OnData(const Chain& from, size_t size, bool end) {
  Require(begun() && !complete(), "data comes between the head and the end");
  Require(size <= from.size(), "the data is in the chain");
  const std::string data = from.ToString().substr(0, size);
  messages_.back().body += data;
  Require(messages_.back().body.size() <= length_.value_or(UINT64_MAX),
          "a body is no longer than it was declared");
  Chain copy(data);
  writer_.WriteData(copy, size, end, written_);
  if (end) Finish();
}

void Delivery::OnTrailers(const Head& trailers) {
  Require(begun() && !complete(), "trailers come between the head and the end");
  if (!bodiless_ && !writer_.unframed()) messages_.back().AddTrailers(trailers);
  writer_.WriteTrailers(trailers, written_);
  Finish();
}

void Delivery::Finish() {
  Require(messages_.back().body.size() >= length_.value_or(0),
          "a complete body is as long as it was declared");
  messages_.back().complete = true;
  Http1Witness witness(reads_);
  witness.Feed(written_.ToString());
  RequireSame(Text(messages_), Text(witness.messages()), "it is the same message in HTTP/1");
}

}  // namespace outrider::fuzz
