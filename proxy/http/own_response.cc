#include "proxy/http/own_response.h"

#include "absl/strings/str_cat.h"
#include "proxy/http/date.h"

namespace outrider {

HeadPtr NewDatedResponse(uint16_t status) {
  HeadPtr head = Head::New();
  head->control().status = status;
  head->Add("Date", CurrentDate());
  return head;
}

HeadPtr NewResponse(uint16_t status, std::string_view content_type) {
  HeadPtr head = NewDatedResponse(status);
  head->Add("Content-Type", content_type);
  return head;
}

void AddContentLength(Head& head, uint64_t size) {
  head.control().content_length = size;
  const absl::AlphaNum digits(size);
  head.Add("Content-Length", {digits.data(), digits.size()});
}

void SendResponse(Stream& stream, Head& head, std::string_view body, bool to_head_request) {
  AddContentLength(head, body.size());
  stream.SendHead(head, to_head_request || body.empty());
  if (to_head_request || body.empty()) return;
  Chain bytes(body);
  stream.SendData(bytes, body.size(), /*end=*/true);
}

}  // namespace outrider
