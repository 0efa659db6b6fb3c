// What a request's fields make of a file: its coding, preconditions and range. No I/O.
#pragma once

#include <cstdint>
#include <string_view>

#include "proxy/files/asset.h"
#include "proxy/http/head.h"

namespace outrider::files {

struct Answer {
  HeadPtr head;
  // The body is this range of that file.
  const File* file = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// `request` is a GET or a HEAD.
Answer AnswerWith(const Asset& asset, const Head& request, std::string_view cache_control);

// A head that says that its body is empty.
HeadPtr EmptyResponse(uint16_t status);

}  // namespace outrider::files
