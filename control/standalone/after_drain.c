// after-drain ADMIN_PORT COMMAND...: waits for the sidecar's drain, and then becomes COMMAND. It
// wraps a container's exec preStop hook, so it can count on nothing that the image has.
#include "control/standalone/linux.h"

// Returns on any answer or failure, since the hook must run whatever has become of the sidecar.
static void AwaitDrain(const char* digits) {
  enum { kInet = 2, kStream = 1 };
  static const char kRequest[] = "GET /drained HTTP/1.0\r\n\r\n";
  unsigned port = 0;
  while (*digits != '\0') port = port * 10 + (unsigned)(*digits++ - '0');
  static unsigned char address[16] = {kInet, 0, 0, 0,
                                      127,   0, 0, 1};  // A little-endian sockaddr_in.
  address[2] = (unsigned char)(port >> 8);
  address[3] = (unsigned char)port;
  const long fd = Call(__NR_socket, kInet, kStream, 0, 0);
  if (Call(__NR_connect, fd, (long)address, sizeof address, 0) == 0) {
    char answer[512];
    Call(__NR_write, fd, (long)kRequest, sizeof kRequest - 1, 0);
    Call(__NR_read, fd, (long)answer, sizeof answer, 0);
  }
  Call(__NR_close, fd, 0, 0, 0);
}

static const char* SearchPath(char** environment) {
  for (; *environment != 0; ++environment) {
    const char* entry = *environment;
    const char* name = "PATH=";
    while (*name != '\0' && *entry == *name) ++entry, ++name;
    if (*name == '\0') return entry;
  }
  return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
}

static int Main(long count, char** arguments, char** environment) {
  if (count < 3) {
    Complain("usage: after-drain ADMIN_PORT COMMAND...\n");
    return 2;
  }
  AwaitDrain(arguments[1]);
  char** command = arguments + 2;
  const char* folders = SearchPath(environment);
  for (const char* c = command[0]; *c != '\0'; ++c) {
    if (*c == '/') folders = "";
  }
  for (;;) {
    char path[kMaxPath];
    long length = 0;
    while (folders[length] != '\0' && folders[length] != ':') ++length;
    Call(__NR_execve, (long)Join(path, folders, length, command[0]), (long)command,
         (long)environment, 0);
    if (folders[length] == '\0') break;
    folders += length + 1;
  }
  Complain("after-drain: cannot run ");
  Complain(command[0]);
  Complain("\n");
  return 127;
}
