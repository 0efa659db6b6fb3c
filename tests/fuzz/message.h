#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/http/head.h"

namespace outrider::fuzz {

// What some parser made of a request or a response, in terms that any two can be compared in.
struct Message {
  // Ours.
  void AddHead(const Head& head);
  void AddTrailers(const Head& section);

  // Another's. Leaves out the fields that each hop writes for itself.
  void AddField(std::string_view name, std::string_view value);
  void AddTrailer(std::string_view name, std::string_view value);

  std::string Text() const;

  std::string start;  // "METHOD TARGET", or the status.
  std::string authority;
  std::string fields;  // A line for each, with its name in lower case.
  std::string body;
  std::string trailers;
  bool complete = false;

  // Not in the text.
  std::string upgrade;
  std::string websocket_key;
};

std::string Text(const std::vector<Message>& messages);

}  // namespace outrider::fuzz
