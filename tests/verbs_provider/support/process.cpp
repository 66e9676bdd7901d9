#include "tests/verbs_provider/support/process.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace uroce::test {
namespace {

std::uint8_t pattern(std::size_t position, unsigned seed) {
    const std::uint64_t mixed = (position + (std::uint64_t{seed} << 32)) * 0x9e3779b97f4a7c15;
    return static_cast<std::uint8_t>(mixed >> 56);
}

Bytes map(std::size_t size, int flags, int fd, off_t offset) {
    void* data = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, offset);
    check(data != MAP_FAILED, "mmap");
    return {static_cast<std::uint8_t*>(data), size};
}

}  // namespace

bool wants_slow_tests() {
    const char* setting = std::getenv("UROCE_SLOW_TESTS");
    return setting != nullptr && std::string_view(setting) == "1";
}

bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        ::sched_yield();
    }
    return true;
}

void check(bool succeeded, const char* what) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

pid_t start_child(const std::function<void()>& body) {
    std::fflush(nullptr);
    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    check(child >= 0, "fork");
    if (child != 0) return child;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    // The parent may have died before that call. One in another PID namespace reads as 0.
    if (const pid_t present = ::getppid(); present != parent && present != 0) ::_exit(1);
    try {
        body();
    } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
}

bool succeeds(pid_t child) {
    int status = -1;
    return ::waitpid(child, &status, 0) == child && status == 0;
}

std::size_t count_in_proc(pid_t process, const char* folder) {
    const std::filesystem::directory_iterator entries("/proc/" + std::to_string(process) + "/" +
                                                      folder);
    return std::distance(entries, {});
}

std::vector<Bytes> mappings_named(const char* name) {
    std::vector<Bytes> found;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find(name) == std::string::npos) continue;
        const std::uintptr_t start = std::stoul(line, nullptr, 16);
        const std::uintptr_t end = std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
        found.emplace_back(reinterpret_cast<std::uint8_t*>(start), end - start);
    }
    return found;
}

void fill(Bytes bytes, unsigned seed) {
    std::uint8_t* data = bytes.data();
    for (std::size_t at = 0, size = bytes.size(); at != size; ++at) data[at] = pattern(at, seed);
}

bool holds(Bytes bytes, unsigned seed) {
    const std::uint8_t* data = bytes.data();
    for (std::size_t at = 0, size = bytes.size(); at != size; ++at) {
        if (data[at] != pattern(at, seed)) return false;
    }
    return true;
}

Pages::Pages(std::size_t size, int flags, int fd, off_t offset)
    : Bytes(map(size, flags, fd, offset)) {}

std::size_t free_hugepages() {
    std::size_t free = 0;
    std::size_t reserved = 0;
    std::ifstream("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages") >> free;
    std::ifstream("/sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages") >> reserved;
    return free - reserved;
}

}  // namespace uroce::test
