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

void AddContentLength(Head& head, uint64_t size) {
  head.control().content_length = size;
  const absl::AlphaNum digits(size);
  head.Add("Content-Length", {digits.data(), digits.size()});
}

}  // namespace outrider
