// Waiting, child processes and memory for the provider's tests.
#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace uroce::test {

inline constexpr std::size_t page = 4096;
inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

#ifdef UROCE_SANITIZED
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

// Whether UROCE_SLOW_TESTS=1.
bool wants_slow_tests();

using Bytes = std::span<std::uint8_t>;

// False if `condition` has not come true after a time that only a fault explains.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

// Throws, naming `what` and errno, unless `succeeded`.
void check(bool succeeded, const char* what);

// The child ends with status 1 if an expectation fails in it, and dies with this process.
pid_t start_child(const std::function<void()>& body);
[[nodiscard]] bool succeeds(pid_t child);

// The number of entries in a folder of /proc/PID, such as "fd" or "task".
std::size_t count_in_proc(pid_t process, const char* folder);

// Of this process.
std::vector<Bytes> mappings_named(const char* name);

// Different for each seed, and with no period that would hide a misplaced page.
void fill(Bytes bytes, unsigned seed);
[[nodiscard]] bool holds(Bytes bytes, unsigned seed);

// A mapping of its own, which it unmaps.
class Pages : public Bytes {
public:
    explicit Pages(std::size_t size, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1,
                   off_t offset = 0);
    Pages(const Pages&) = delete;
    ~Pages() { ::munmap(data(), size()); }
};

std::size_t free_hugepages();

}  // namespace uroce::test
