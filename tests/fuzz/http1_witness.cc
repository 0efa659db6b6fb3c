#include "tests/fuzz/http1_witness.h"

#include <algorithm>
#include <utility>

#include "tests/fuzz/target.h"

namespace outrider::fuzz {
namespace {

Http1Witness& Of(http_parser* parser) { return *static_cast<Http1Witness*>(parser->data); }

}  // namespace

Http1Witness::Http1Witness(Reads reads) : reads_(reads) {
  http_parser_init(&parser_, reads == Reads::kRequests ? HTTP_REQUEST : HTTP_RESPONSE);
  parser_.data = this;
  parser_.lenient_http_headers = 1;  // We pass on control characters in values (RFC 9110 §5.5).
}

http_parser_settings Http1Witness::Callbacks() {
  return {
      .on_header_field =
          [](http_parser* parser, const char* at, size_t size) {
            Of(parser).EndField();
            Of(parser).name_.append(at, size);
            return 0;
          },
      .on_header_value =
          [](http_parser* parser, const char* at, size_t size) {
            Of(parser).AddToValue({at, size});
            return 0;
          },
      .on_headers_complete = [](http_parser* parser) { return Of(parser).EndHead(); },
      .on_body =
          [](http_parser* parser, const char* at, size_t size) {
            Of(parser).messages_.back().body.append(at, size);
            return 0;
          },
      .on_message_complete =
          [](http_parser* parser) {
            Http1Witness& witness = Of(parser);
            witness.EndField();
            witness.messages_.back().complete = true;
            witness.in_message_ = false;
            witness.in_head_ = true;
            return 0;
          },
  };
}

void Http1Witness::Feed(std::string_view bytes) {
  if (reads_ != Reads::kRequests) return Parse(bytes);
  // A line at a time, so that it is known where a request begins.
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size()) + 1);
    bytes.remove_prefix(line.size());
    if (in_message_) {
      Parse(line);
    } else if (unparsed_.append(line).ends_with('\n')) {
      FeedRequestLine();
    }
  }
}

// http_parser knows only some methods and targets, and a proxy passes on all. So that line is read
// here, by RFC 9112 §3, and the parser is given a plain one.
void Http1Witness::FeedRequestLine() {
  constexpr std::string_view kEnd = " HTTP/1.1\r\n";
  Require(unparsed_.ends_with(kEnd), "a request line ends with the version");
  head_.start = unparsed_.substr(0, unparsed_.size() - kEnd.size());
  const auto parts = [](unsigned char c) { return c <= ' ' || c == 0x7f; };
  Require(std::ranges::count_if(head_.start, parts) == 1 && head_.start.find(' ') > 0 &&
              head_.start.find(' ') < head_.start.size() - 1,
          "a request line has a method, one space and a target");
  unparsed_.clear();
  in_message_ = true;
  Parse("POST / HTTP/1.1\r\n");
}

void Http1Witness::Parse(std::string_view bytes) {
  static const http_parser_settings callbacks = Callbacks();
  http_parser_execute(&parser_, &callbacks, bytes.data(), bytes.size());
  RequireSame(http_errno_name(HTTP_PARSER_ERRNO(&parser_)), "HPE_OK", "what we write is HTTP/1");
}

void Http1Witness::AddToValue(std::string_view bytes) {
  in_value_ = true;
  value_.append(bytes);
  // http_parser takes every name that begins so for this one.
  coded_ |= in_head_ && EqualsIgnoringCase(name_, "transfer-encoding");
  parser_.uses_transfer_encoding = coded_;
}

void Http1Witness::EndField() {
  if (!std::exchange(in_value_, false)) return;
  if (in_head_) {
    head_.AddField(name_, value_);
  } else {
    messages_.back().AddTrailer(name_, value_);
  }
  name_.clear();
  value_.clear();
}

// Returns 1 to say that no body follows, whatever the fields say (RFC 9112 §6.3).
int Http1Witness::EndHead() {
  EndField();
  in_head_ = coded_ = false;
  parser_.upgrade = 0;  // It may be declined.
  messages_.push_back(std::exchange(head_, {}));
  if (reads_ == Reads::kRequests) return 0;
  const int status = parser_.status_code;
  messages_.back().start = std::to_string(status);
  return reads_ == Reads::kResponsesToHead || status < 200 || status == 204 || status == 304;
}

}  // namespace outrider::fuzz
