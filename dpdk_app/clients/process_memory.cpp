#include "dpdk_app/clients/process_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace uroce {
namespace {

// Little enough to stay in the cache, between our copy and the kernel's.
constexpr std::size_t longest_run_bytes = 64 << 10;

// A list of spans in which neighbours are joined.
struct Spans {
    void add(std::byte* start, std::size_t length, bool apart) {
        if (count == 0 || start != end || apart) list[count++] = {start, 0};
        list[count - 1].iov_len += length;
        end = start + length;
    }

    std::array<iovec, max_copies_per_call> list;
    std::size_t count = 0;
    std::byte* end = nullptr;
};

std::size_t whole_copies(std::span<const Copy> copies, ssize_t bytes) {
    std::size_t whole = 0;
    while (whole != copies.size() && bytes >= ssize_t{copies[whole].length})
        bytes -= copies[whole++].length;
    return whole;
}

std::span<const Copy> first_run(std::span<const Copy> copies) {
    std::size_t count = 1;
    for (std::size_t bytes = copies[0].length; count != copies.size();
         bytes += copies[count++].length) {
        const Copy& next = copies[count];
        if (next.remote != copies[0].remote + bytes || next.in_order ||
            copies[count - 1].in_order || bytes + next.length > longest_run_bytes)
            break;
    }
    return copies.first(count);
}

ssize_t transfer_run(int file, std::span<const Copy> run, bool writing) {
    Spans local;
    for (const Copy& copy : run) local.add(copy.local, copy.length, false);
    const auto at = static_cast<off_t>(run.front().remote);
    if (!writing || local.count == 1)
        return (writing ? ::pwritev : ::preadv)(file, local.list.data(),
                                                static_cast<int>(local.count), at);

    // The kernel would look up the program's page again for each local span.
    std::array<std::byte, longest_run_bytes> gathered;
    std::byte* end = gathered.data();
    for (const Copy& copy : run) end = std::copy_n(copy.local, copy.length, end);
    return ::pwrite(file, gathered.data(), end - gathered.data(), at);
}

}  // namespace

std::size_t ProcessMemory::transfer(std::span<const Copy> copies, bool writing) {
    const std::optional<std::size_t> whole = try_by_pid(copies, writing);
    return whole ? *whole : transfer_by_file(copies, writing);
}

std::optional<std::size_t> ProcessMemory::try_by_pid(std::span<const Copy> copies, bool writing) {
    const pid_t pid = pid_;
    if (pid == 0) return std::nullopt;
    const ssize_t bytes = transfer_by_pid(pid, copies, writing);
    if (bytes < 0 && errno != EFAULT && errno != ENOMEM) {
        pid_ = 0;
        return std::nullopt;
    }
    return whole_copies(copies, bytes);
}

// The kernel pins pages once for each remote span, and starts a copy for each local one.
ssize_t ProcessMemory::transfer_by_pid(pid_t pid, std::span<const Copy> copies, bool writing) {
    Spans local;
    Spans remote;
    for (const Copy& copy : copies) {
        local.add(copy.local, copy.length, copy.in_order);
        remote.add(reinterpret_cast<std::byte*>(copy.remote), copy.length, false);
    }
    return (writing ? ::process_vm_writev : ::process_vm_readv)(
        pid, local.list.data(), local.count, remote.list.data(), remote.count, 0);
}

// The file takes one span a call, so copies that are neighbours in the program go together.
std::size_t ProcessMemory::transfer_by_file(std::span<const Copy> copies, bool writing) {
    std::size_t whole = 0;
    while (whole != copies.size()) {
        const std::span<const Copy> run = first_run(copies.subspan(whole));
        const ssize_t bytes = transfer_run(memory_file_.get(), run, writing);
        const std::size_t done = whole_copies(run, bytes);
        whole += done;
        if (done == run.size()) continue;
        if (bytes == 0) found_gone_ = true;  // a bad address gives EIO
        break;
    }
    return whole;
}

}  // namespace uroce
