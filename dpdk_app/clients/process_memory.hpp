// The copied way into a client's memory.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>

#include "common/os/unique_fd.hpp"
#include "verbs_core/memory/address_space.hpp"

namespace uroce {

class ProcessMemory final : public AddressSpace {
public:
    // `memory_file` is the /proc/self/mem that the client opened. It is the slower way, used when
    // `pid` is 0 or the kernel refuses process_vm_readv.
    ProcessMemory(pid_t pid, UniqueFd memory_file)
        : pid_(pid), memory_file_(std::move(memory_file)) {}

    std::size_t read(std::span<const Copy> copies) override { return transfer(copies, false); }
    std::size_t write(std::span<const Copy> copies) override { return transfer(copies, true); }

    // Empty if the kernel refuses it, and from then on the file is used.
    std::optional<std::size_t> try_by_pid(std::span<const Copy> copies, bool writing);
    // Unlike the other way, this one ignores the protection of pages.
    std::size_t transfer_by_file(std::span<const Copy> copies, bool writing);

    // Whether a transfer has failed because the process had ended.
    bool was_found_gone() const { return found_gone_; }

private:
    std::size_t transfer(std::span<const Copy> copies, bool writing);
    static ssize_t transfer_by_pid(pid_t pid, std::span<const Copy> copies, bool writing);

    std::atomic<pid_t> pid_;
    UniqueFd memory_file_;
    std::atomic<bool> found_gone_ = false;
};

}  // namespace uroce
