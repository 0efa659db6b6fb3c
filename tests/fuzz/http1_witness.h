#pragma once

#include <http_parser.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/message.h"

namespace outrider::fuzz {

// Reads what we write on an HTTP/1 connection with Node's http_parser, which must find no fault.
class Http1Witness {
 public:
  enum class Reads { kRequests, kResponses, kResponsesToHead };

  explicit Http1Witness(Reads reads);
  Http1Witness(const Http1Witness&) = delete;
  Http1Witness& operator=(const Http1Witness&) = delete;

  void Feed(std::string_view bytes);

  // Those whose heads are whole.
  const std::vector<Message>& messages() const { return messages_; }

 private:
  static http_parser_settings Callbacks();

  void FeedRequestLine();
  void Parse(std::string_view bytes);
  void AddToValue(std::string_view bytes);
  void EndField();
  int EndHead();

  Reads reads_;
  http_parser parser_;
  std::vector<Message> messages_;
  Message head_;
  std::string unparsed_;
  std::string name_;
  std::string value_;
  bool coded_ = false;
  bool in_value_ = false;
  bool in_message_ = false;
  bool in_head_ = true;
};

}  // namespace outrider::fuzz
