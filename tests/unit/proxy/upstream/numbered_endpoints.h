#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "proxy/discovery/endpoint_set.h"

namespace outrider::upstream {

// So many healthy endpoints, for tests that connect to none.
inline discovery::EndpointSet NumberedEndpoints(size_t count) {
  std::vector<std::string> urls;
  urls.reserve(count);
  for (size_t i = 1; i <= count; ++i) urls.push_back("http://127.0.0.1:" + std::to_string(i));
  return {1, discovery::ResolveUrls(urls, {}, {.workers = 1}, {}).value()};
}

}  // namespace outrider::upstream
