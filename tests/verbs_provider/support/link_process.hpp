// A real uroced, in a runtime folder that is private to this test program.
#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "host_abi/control.hpp"

namespace uroce::test {

using abi::CopyReason;

const std::string& runtime_folder();

// How the NIC says that it reaches a region.
struct Reach {
    std::uint64_t mapped_bytes;
    CopyReason copy_reason;
    bool operator==(const Reach&) const = default;
};
std::ostream& operator<<(std::ostream& out, const Reach& reach);

class LinkProcess {
public:
    explicit LinkProcess(
        std::string name, std::vector<std::string> options = {},
        std::vector<std::string> environment = {},
        const std::function<void()>& before_exec = [] {});
    LinkProcess(const LinkProcess&) = delete;
    ~LinkProcess() { stop(); }

    // The loopback link that tests share. Call it once before forking.
    static LinkProcess& shared();

    void stop(int signal = SIGTERM);

    const std::string& name() const { return name_; }
    pid_t pid() const { return pid_; }

    std::uint64_t counter(const std::string& counter_name) const;
    std::size_t clients() const;
    std::string ring_pages() const;  // of the only client
    Reach reach(const ibv_mr& region) const;

private:
    std::string name_;
    pid_t pid_ = 0;
};

}  // namespace uroce::test
