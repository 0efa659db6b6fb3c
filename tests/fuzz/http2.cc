// An HTTP/2 connection in either role, given the input as its peer's frames. Its handlers hear of
// messages in order, each is the same message in HTTP/1, what it sends is whole frames that keep to
// the streams' states, and it ends with all its streams.
#include <cstddef>
#include <string_view>

#include "tests/fuzz/http2_roles.h"
#include "tests/fuzz/target.h"

namespace outrider::fuzz {

// A first byte with its high bit set chooses the client's role. No frame that we take begins so.
void Check(std::string_view input) {
  constexpr size_t kClientRole = 0x80;
  std::string_view rest = input;
  const size_t choice = TakeByte(rest);
  if ((choice & kClientRole) != 0) return CheckHttp2Client(choice, rest);
  CheckHttp2Server(input);
}

}  // namespace outrider::fuzz
