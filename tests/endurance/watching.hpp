// Programs that run beside a test, and what a link holds while they do.
#pragma once

#include <atomic>
#include <ostream>

#include "tests/endurance/conversation.hpp"

namespace uroce::test {

// What a program and the test share.
struct Progress {
    // Counts a step. False once the program should end.
    bool step() {
        ++steps;
        return !ending;
    }

    std::atomic<std::uint64_t> steps;
    std::atomic<std::uint64_t> verified_bytes;
    std::atomic<bool> ending;
    Remote region;  // these two are a verifier's, for others to try
    std::uint32_t qpn;
};

class Program {
public:
    explicit Program(const std::function<void(Progress&)>& body);
    Program(const Program&) = delete;
    ~Program() { kill(); }

    pid_t pid() const { return pid_; }
    Progress& progress() const { return *reinterpret_cast<Progress*>(shared_.data()); }

    [[nodiscard]] bool advances(std::uint64_t steps = 2) const;
    [[nodiscard]] bool ends_well();
    // False if it had already ended.
    bool kill();

private:
    Pages shared_{page, MAP_SHARED | MAP_ANONYMOUS};
    pid_t pid_;
};

// Checks its data on the loopback link until it is told to end.
void keep_verifying(Progress& progress);

struct Footprint {
    explicit Footprint(const LinkProcess& link);

    // The allocator keeps some of what is freed, and connections linger for their time-wait.
    bool is_back_to(const Footprint& earlier) const;

    std::size_t descriptors = 0;
    std::size_t mappings = 0;
    std::size_t kibibytes = 0;
};
std::ostream& operator<<(std::ostream& out, const Footprint& footprint);

// Waits for it, and prints both.
testing::AssertionResult comes_back(const LinkProcess& link, const Footprint& earlier);

// The second if UROCE_SLOW_TESTS=1.
unsigned brief_or_full(unsigned brief, unsigned full);

}  // namespace uroce::test
