#include "dpdk_app/clients/process_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace uroce {

std::size_t ProcessMemory::transfer(std::span<const Copy> copies, bool writing) {
    const std::optional<std::size_t> whole = try_by_pid(copies, writing);
    return whole ? *whole : transfer_by_file(copies, writing);
}

std::optional<std::size_t> ProcessMemory::try_by_pid(std::span<const Copy> copies, bool writing) {
    const pid_t pid = pid_;
    if (pid == 0) return std::nullopt;
    ssize_t bytes = transfer_by_pid(pid, copies, writing);
    if (bytes < 0 && errno != EFAULT && errno != ENOMEM) {
        pid_ = 0;
        return std::nullopt;
    }
    std::size_t whole = 0;
    while (whole != copies.size() && bytes >= ssize_t{copies[whole].length})
        bytes -= copies[whole++].length;
    return whole;
}

// The kernel pins pages once for each remote span, so neighbouring ones are joined.
ssize_t ProcessMemory::transfer_by_pid(pid_t pid, std::span<const Copy> copies, bool writing) {
    std::array<iovec, max_copies_per_call> local;
    std::array<iovec, max_copies_per_call> remote;
    std::size_t spans = 0;
    for (std::size_t i = 0; i != copies.size(); ++i) {
        const Copy& copy = copies[i];
        local[i] = {copy.local, copy.length};
        if (i != 0 && copy.remote == copies[i - 1].remote + copies[i - 1].length) {
            remote[spans - 1].iov_len += copy.length;
        } else {
            remote[spans++] = {reinterpret_cast<void*>(copy.remote), copy.length};
        }
    }
    return (writing ? ::process_vm_writev : ::process_vm_readv)(pid, local.data(), copies.size(),
                                                                remote.data(), spans, 0);
}

std::size_t ProcessMemory::transfer_by_file(std::span<const Copy> copies, bool writing) const {
    std::size_t whole = 0;
    for (const Copy& copy : copies) {
        const auto at = static_cast<off_t>(copy.remote);
        const ssize_t bytes = writing ? ::pwrite(memory_file_.get(), copy.local, copy.length, at)
                                      : ::pread(memory_file_.get(), copy.local, copy.length, at);
        if (bytes != ssize_t{copy.length}) break;
        ++whole;
    }
    return whole;
}

}  // namespace uroce
