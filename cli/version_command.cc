#include "absl/strings/str_cat.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "control/release.h"

namespace outrider {

void AddVersionCommand(Command& root) {
  root.AddCommand("version", "Print the version", [] {
    Print(absl::StrCat("outrider ", kRelease, "\n"));
    return absl::OkStatus();
  });
}

}  // namespace outrider
