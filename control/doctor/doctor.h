// `outrider doctor`: checks a cluster before or after the mesh is installed, and changes nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "control/remote/login.h"

namespace outrider::doctor {

struct Finding {
  enum class Result : uint8_t { kOk, kFailed, kSkipped };

  std::string check;
  Result result;
  std::string message;
  std::string advice;  // What to do. Every failure has some.
};

// Whose pods are checked. With neither field, all that the caller may see: every namespace's, or
// else those of the context's own.
struct Scope {
  std::string its_namespace;
  bool all_namespaces = false;
};

// Passes on each finding as it is made. What the caller may not read is skipped.
void Examine(const std::shared_ptr<remote::Login>& login, const Scope& scope,
             const std::function<void(const Finding&)>& on_finding);

}  // namespace outrider::doctor
