#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "control/doctor/doctor.h"

namespace outrider::doctor {

inline constexpr char kReapply[] =
    "apply the output of `outrider install` again with your flags, or run `helm upgrade`";

// The findings of one check.
class Report {
 public:
  Report(const char* check, const std::function<void(const Finding&)>& on_finding)
      : check_(check), on_finding_(on_finding) {}

  void Fail(std::string message, std::string advice);
  void Skip(std::string message);
  // Says nothing if this check has failed.
  void Pass(std::string message);

  // For an error of the Kubernetes API: a skip if the caller lacks the right, and else a failure.
  void CouldNot(const std::string& step, const absl::Status& status);

  bool has_failed() const { return has_failed_; }

 private:
  const char* const check_;
  const std::function<void(const Finding&)>& on_finding_;
  bool has_failed_ = false;
};

// As in `1 pod` or `2 pods`.
std::string Counted(size_t count, const char* noun);

// The first few, and how many more there are.
std::string SomeOf(const std::vector<std::string>& names);

}  // namespace outrider::doctor
