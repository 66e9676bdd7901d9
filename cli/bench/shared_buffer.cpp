#include "cli/bench/shared_buffer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdint>

#include "cli/failure.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"

namespace uroce::cli::bench {
namespace {

// perftest gives each QP room to send and room to receive, each of at least a page.
std::uint64_t buffer_bytes(std::uint64_t message_bytes, unsigned qps) {
    const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
    return (message_bytes + page - 1) / page * page * 2 * qps;
}

// Unlike malloc, tmpfs grants any size, and then leaves the matter to the OOM killer.
void check_available(std::uint64_t bytes) {
    const std::vector<std::string> kibibytes =
        split(field(system_file("/proc/meminfo"), "MemAvailable"));
    const auto available = kibibytes.empty() ? std::nullopt : whole_number(kibibytes.front());
    if (!available || bytes >> 10 <= *available) return;
    throw Failure(
        fmt::format("the shared buffer needs {} MiB, and {} MiB are available; choose smaller "
                    "--sizes or fewer --qps",
                    bytes >> 20, *available >> 10));
}

}  // namespace

UniqueFd make_shared_buffer(unsigned message_bytes, unsigned qps) {
    constexpr const char* failed = "cannot make the shared buffer";
    const std::uint64_t bytes = buffer_bytes(message_bytes, qps);
    check_available(bytes);
    // Growing a file past the limit would raise SIGXFSZ.
    if (bytes > soft_limit(RLIMIT_FSIZE)) throw system_failure(failed, EFBIG);
    UniqueFd file(::memfd_create("uroce-bench-buffer", MFD_CLOEXEC));
    // The pages are taken now, so that the other end on this machine sees what is left.
    if (!file ||
        TEMP_FAILURE_RETRY(::fallocate(file.get(), 0, 0, static_cast<off_t>(bytes))) != 0) {
        throw system_failure(failed);
    }
    return file;
}

}  // namespace uroce::cli::bench
