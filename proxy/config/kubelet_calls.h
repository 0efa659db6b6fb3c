// The probes and hooks that a meshed sidecar makes for the kubelet, whose own connections would be
// captured like any other client's.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "api/options.h"
#include "proxy/config/ip.h"

namespace outrider {

struct KubeletCall {
  enum class Kind : uint8_t { kNone, kHttp, kHttps, kGrpc, kTcp };
  enum class Role : uint8_t { kProbe, kHook, kHookAfterDrain };

  bool operator==(const KubeletCall&) const = default;

  std::string name;  // Such as `web/livenessProbe`.
  Role role = Role::kProbe;
  Kind kind = Kind::kNone;
  uint16_t port = 0;
  std::string path;  // As declared. For gRPC, the service.
  std::vector<std::pair<std::string, std::string>> headers;
  Duration timeout{};  // With `kNone`, the time to let pass.
};

struct KubeletCalls {
  // Where the admin endpoint makes `call`. Anyone can reach that endpoint, and a hook may stop the
  // application, so the path has a key that only those who can read the pod know.
  std::string PathOf(const KubeletCall& call) const { return "/kubelet/" + key + "/" + call.name; }

  std::string key;
  Ip pod;
  std::vector<KubeletCall> calls;
};

}  // namespace outrider
