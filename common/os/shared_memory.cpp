#include "common/os/shared_memory.hpp"

#include <fcntl.h>
#include <linux/memfd.h>

#include <cstdlib>
#include <string_view>

#include "common/os/errors.hpp"

namespace uroce {
namespace {

bool hugepages_allowed() {
    const char* setting = std::getenv("UROCE_HUGEPAGES");
    return setting == nullptr || std::string_view(setting) != "off";
}

SharedMemory try_create(const char* name, std::size_t bytes, bool huge) {
    const unsigned flags =
        MFD_CLOEXEC | MFD_ALLOW_SEALING | (huge ? MFD_HUGETLB | MFD_HUGE_2MB : 0);
    UniqueFd fd(::memfd_create(name, flags));
    const auto size = static_cast<off_t>(bytes);
    // Hugepages are taken now: one that turned out to be missing later would raise SIGBUS.
    if (!fd || ::ftruncate(fd.get(), size) != 0 ||
        (huge && ::fallocate(fd.get(), 0, 0, size) != 0) ||
        ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return {};
    }
    Mapping mapping = Mapping::shared(fd.get(), bytes);
    return {std::move(fd), std::move(mapping), huge};
}

}  // namespace

SharedMemory SharedMemory::create(const char* name, std::size_t bytes, bool want_huge) {
    if (want_huge && hugepages_allowed()) {
        const std::size_t pages = (bytes + huge_page_bytes - 1) / huge_page_bytes;
        SharedMemory memory = try_create(name, pages * huge_page_bytes, true);
        if (memory.mapping) return memory;
    }
    SharedMemory memory = try_create(name, bytes, false);
    if (memory.mapping) return memory;
    const int error = errno;
    // To a program, a queue that is too large is a lack of memory, and not a large file.
    throw Error(error == EFBIG ? ENOMEM : error,
                "cannot make " + std::to_string(bytes) +
                    " bytes of shared memory in the link: " + cause_of(error));
}

void insist_on_shared_memory(std::size_t bytes, const std::string& needer) {
    if (bytes <= largest_shared_memory()) return;
    throw Error(EFBIG, needer + " needs " + std::to_string((bytes + 1023) >> 10) +
                           " KiB of shared memory in one piece, which counts as a file" +
                           suspect_limits(EFBIG) + "; raise that limit");
}

}  // namespace uroce
