#include "control/rpc/token_file.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "control/config/config_file.h"
#include "control/config/wording.h"

namespace outrider::rpc {

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  absl::StatusOr<std::string> token = config::ReadBoundedFile(path);
  if (!token.ok()) return token;
  absl::StripAsciiWhitespace(&*token);
  if (token->empty() || !std::ranges::all_of(*token, absl::ascii_isgraph)) {
    return config::Invalid(path,
                           " does not hold a token, which is one line of ASCII with no spaces");
  }
  return token;
}

absl::StatusOr<TokenSource> FollowToken(const std::string& path) {
  const absl::StatusOr<std::string> first = ReadToken(path);
  if (!first.ok()) return first.status();
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return [token = *first] { return absl::StatusOr<std::string>(token); };
  return [path] { return ReadToken(path); };
}

}  // namespace outrider::rpc
