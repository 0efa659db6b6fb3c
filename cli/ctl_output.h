// The control API's replies as text for people.
#pragma once

#include <string>

#include "api/control.pb.h"

namespace outrider {

std::string Describe(const v1::GetStatusResponse& status);
std::string Describe(const v1::GetConfigResponse& config);
std::string Describe(const v1::DrainResponse& progress);
std::string Describe(const v1::ResumeResponse& resumed);
std::string Describe(const v1::ListConnectionsResponse& list);
std::string Describe(const v1::ListEndpointsResponse& list);

// A diff, and then what came of it.
std::string DescribeChange(const google::protobuf::RepeatedPtrField<v1::Change>& changes,
                           uint64_t version, bool validate_only);

}  // namespace outrider
