// Copies are joined into few calls, by either way, and a fault is still blamed on the right one.
#include "dpdk_app/clients/process_memory.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>

#include "common/os/mapping.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t page = 4096, each = 1024, count = 16, stride = each + 64;

std::uint64_t writing_calls() {
    std::ifstream counts("/proc/self/io");
    std::string name;
    std::uint64_t value = 0;
    while (counts >> name >> value && name != "syscw:") {
    }
    return value;
}

// The parameter says whether the process may be named by its id.
class JoinedCopies : public testing::TestWithParam<bool> {
protected:
    JoinedCopies() {
        std::iota(frames.begin(), frames.end(), 0);
        for (std::uint32_t i = 0; i != count; ++i) {
            copies.push_back({reinterpret_cast<std::byte*>(frames.data()) + i * stride,
                              reinterpret_cast<std::uintptr_t>(buffer.data()) + i * each, each});
        }
    }

    bool are_alike(std::size_t first_copies) const {
        return std::ranges::all_of(std::span(copies).first(first_copies), [](const Copy& copy) {
            return std::memcmp(copy.local, reinterpret_cast<void*>(copy.remote), each) == 0;
        });
    }

    ProcessMemory memory{GetParam() ? ::getpid() : 0, UniqueFd(::open("/proc/self/mem", O_RDWR))};
    Mapping buffer = Mapping::anonymous(count * each);
    std::array<std::uint32_t, count * stride / 4> frames{};
    std::vector<Copy> copies;
};

TEST_P(JoinedCopies, ArriveBothWays) {
    std::swap(copies[5].remote, copies[9].remote);
    EXPECT_EQ(memory.write(copies), count);
    EXPECT_TRUE(are_alike(count));
    frames = {};
    EXPECT_EQ(memory.read(copies), count);
    EXPECT_TRUE(are_alike(count));
}

TEST_P(JoinedCopies, StopAtTheOneThatFaults) {
    ASSERT_EQ(::munmap(buffer.data() + 2 * page, page), 0);
    EXPECT_EQ(memory.write(copies), 2 * page / each);
    EXPECT_TRUE(are_alike(2 * page / each));
    EXPECT_EQ(memory.read(copies), 2 * page / each);
}

TEST_P(JoinedCopies, TakeOneCallToTheFileAndAnotherForALastWord) {
    copies.back().in_order = true;
    const std::uint64_t before = writing_calls();
    EXPECT_EQ(memory.write(copies), count);
    EXPECT_EQ(writing_calls() - before, GetParam() ? 0U : 2U);
}

INSTANTIATE_TEST_SUITE_P(Ways, JoinedCopies, testing::Bool());

}  // namespace
}  // namespace uroce
