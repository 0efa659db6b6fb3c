// What a node's container runtime runs as the plugin `outrider-cni`. The node may have another C
// library or none, so this starts outrider with the loader and the libraries that lie beside it.
#include "control/standalone/linux.h"

static int Main(long count, char** arguments, char** environment) {
  (void)count, (void)arguments;  // A plugin is told everything in its environment and input.
  char folder[kMaxPath];
  char loader[kMaxPath];
  char program[kMaxPath];
  long length = Call(__NR_readlinkat, 0, (long)"/proc/self/exe", (long)folder, kMaxPath - 1);
  while (length > 0 && folder[--length] != '/') {
  }
  if (length > 0) {
    folder[length] = '\0';
    char* command[] = {Join(loader, folder, length, "loader"),
                       "--library-path",
                       folder,
                       Join(program, folder, length, "outrider"),
                       "cni",
                       "plugin",
                       0};
    Call(__NR_execve, (long)loader, (long)command, (long)environment, 0);
  }
  Complain("outrider-cni: cannot start the files beside it; restart the DaemonSet outrider-cni\n");
  return 1;
}
