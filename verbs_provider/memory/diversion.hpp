// Sends every call of a C library function to one of ours, by writing a jump over its first bytes.
// Unlike a redirected import, that catches the library's own calls too, such as free()'s munmap.
#pragma once

#include <cstddef>

namespace uroce::provider {

// A function of the C library itself, whatever other libraries define. Null if there is none.
std::byte* libc_function(const char* name);

// Where the jump leads that somebody has written over `function`, or null if there is none.
void* diverted_to(const std::byte* function);

// Whether a debugger has a breakpoint there, whose removal would damage our jump.
bool has_breakpoint(const std::byte* function);

// Returns an errno, or 0. Afterwards the function's own code cannot be run.
int divert(std::byte* function, void* replacement);

// Makes a system call without going through syscall(), which is diverted too.
long plain_system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                       long f = 0);

}  // namespace uroce::provider
