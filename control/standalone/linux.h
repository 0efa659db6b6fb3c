// What a C program needs to run with no C library: an entry point and system calls.
#pragma once

#include <asm/unistd.h>

// Each program defines it. It returns the exit status.
static int Main(long count, char** arguments, char** environment);

// Returns the result, or a negated errno.
static long Call(long number, long first, long second, long third, long fourth) {
#if defined(__x86_64__)
  register long r10 __asm__("r10") = fourth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10)
                   : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third;
  register long x3 __asm__("x3") = fourth;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
#else
#error "system calls are written only for x86-64 and arm64"
#endif
}

// The kernel leaves the count, the arguments, a null and the environment on the stack.
__attribute__((used)) void Start(long* stack) {
  char** arguments = (char**)(stack + 1);
  Call(__NR_exit, Main(stack[0], arguments, arguments + stack[0] + 1), 0, 0, 0);
}

#if defined(__x86_64__)
__asm__(".text\n.globl _start\n_start:\nmov %rsp, %rdi\ncall Start");
#else
__asm__(".text\n.globl _start\n_start:\nmov x0, sp\nbl Start");
#endif

enum { kMaxPath = 4096 };

static long Length(const char* text) {
  long length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

// Writes FOLDER/NAME into `path`, which has kMaxPath bytes. It is empty if that does not fit.
static char* Join(char* path, const char* folder, long folder_length, const char* name) {
  char* end = path;
  if (folder_length + Length(name) + 2 <= kMaxPath) {
    for (long i = 0; i < folder_length; ++i) *end++ = folder[i];
    if (folder_length > 0) *end++ = '/';
    while (*name != '\0') *end++ = *name++;
  }
  *end = '\0';
  return path;
}

static void Complain(const char* text) { Call(__NR_write, 2, (long)text, Length(text), 0); }
