#pragma once

#include <string>
#include <utility>

#include "proxy/http/head.h"
#include "proxy/http/own_response.h"

namespace outrider::pipeline {

// A whole response that the proxy gives itself.
struct Reply {
  // Adds the body's length to `head`.
  static Reply Of(HeadPtr head, std::string body = "") {
    AddContentLength(*head, body.size());
    return {std::move(head), std::move(body)};
  }

  HeadPtr head;
  std::string body;
};

}  // namespace outrider::pipeline
