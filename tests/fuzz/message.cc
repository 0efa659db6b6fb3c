#include "tests/fuzz/message.h"

#include "absl/strings/ascii.h"

namespace outrider::fuzz {
namespace {

std::string Lower(std::string_view name) { return absl::AsciiStrToLower(std::string(name)); }

void AddLine(std::string& lines, std::string_view name, std::string_view value) {
  lines.append(Lower(name)).append(": ").append(value).append("\n");
}

}  // namespace

void Message::AddHead(const Head& head) {
  start = head.status() != 0 ? std::to_string(head.status())
                             : std::string(head.method()).append(" ").append(head.target());
  for (const Head::Field& field : head.fields()) {
    AddField(head.View(field.name), head.View(field.value));
  }
  if (head.status() == 0) authority = head.authority();
}

void Message::AddTrailers(const Head& section) {
  for (const Head::Field& field : section.fields()) {
    AddTrailer(section.View(field.name), section.View(field.value));
  }
}

void Message::AddField(std::string_view name, std::string_view value) {
  const std::string lower = Lower(name);
  if (lower == "upgrade") upgrade = value;
  if (lower == "sec-websocket-key") websocket_key = value;
  for (const char* own : {"connection", "content-length", "te", "transfer-encoding", "upgrade"}) {
    if (lower == own) return;
  }
  if (lower == "host") {
    authority = value;
  } else {
    AddLine(fields, name, value);
  }
}

void Message::AddTrailer(std::string_view name, std::string_view value) {
  AddLine(trailers, name, value);
}

std::string Message::Text() const {
  return start + " at " + authority + "\n" + fields + "\n" + std::to_string(body.size()) + ":" +
         body + "\n" + trailers + (complete ? "complete\n" : "incomplete\n");
}

std::string Text(const std::vector<Message>& messages) {
  std::string text;
  for (const Message& message : messages) text += message.Text();
  return text;
}

}  // namespace outrider::fuzz
