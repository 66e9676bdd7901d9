// Small steps of dealing with processes.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace uroce::cli {

// Searches PATH as a shell does. Returns only on failure, with the errno.
int execute(const std::vector<std::string>& words);

pid_t fork_process();

// Returns the wait status of a child.
int reap(pid_t child);

// POLLIN also comes at the end of a pipe or socket, and on the pidfd of a process that has ended.
bool has_events(int fd, short events, std::chrono::milliseconds patience);

// Appends what one read gives. False at the end, or on a failure.
bool read_some(int fd, std::string& text);

// Nothing, if the writer falls silent for longer than `patience`.
std::optional<std::string> read_to_end(int fd, std::chrono::milliseconds patience);

// Where Linux schedules by session (autogroup), a yield passes the core only within one.
enum class Session { inherited, own };

// Puts this process out of reach of the terminal's signals, at the head of a process group.
// From then on it has no input, and prints to `output`.
void leave_terminal(int output, Session session);

}  // namespace uroce::cli
