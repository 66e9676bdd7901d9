#include "dpdk_app/control/umad_entry.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/os/errors.hpp"
#include "common/os/files.hpp"

namespace uroce {
namespace {

namespace fs = std::filesystem;

// How far libibumad looks, in rdma-core 44 and in 64.
constexpr unsigned numbers_known_to_all = 64;
constexpr unsigned numbers_known_to_some = 192;

// The kernel counts up from 0, so links count down, away from devices that are yet to come.
unsigned number_to_try(unsigned attempt) {
    return attempt < numbers_known_to_all ? numbers_known_to_all - 1 - attempt : attempt;
}

// Empty if another link has the folder, or has just removed it.
UniqueFd lock(const fs::path& folder) {
    UniqueFd held(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct stat locked {};
    struct stat present {};
    if (!held || ::flock(held.get(), LOCK_EX | LOCK_NB) != 0 || ::fstat(held.get(), &locked) != 0 ||
        ::stat(folder.c_str(), &present) != 0 || locked.st_ino != present.st_ino) {
        return {};
    }
    return held;
}

// Or they would seem to be alive again.
void remove_entries_of(const std::string& link_name, const fs::path& class_folder) {
    for (const std::string& name : names_in(class_folder)) {
        const fs::path folder = class_folder / name;
        if (system_file(folder / "ibdev") != link_name) continue;
        if (const UniqueFd held = lock(folder)) fs::remove_all(folder);
    }
}

}  // namespace

UmadEntry::UmadEntry(const std::string& class_folder, const std::string& link_name) {
    fs::create_directories(class_folder);
    remove_entries_of(link_name, class_folder);
    for (unsigned attempt = 0; attempt < numbers_known_to_some; ++attempt) {
        number_ = number_to_try(attempt);
        const std::string name = "/umad" + std::to_string(number_);
        if (::access(("/sys/class/infiniband_mad" + name).c_str(), F_OK) == 0) continue;
        folder_ = class_folder + name;
        fs::create_directory(folder_);
        lock_ = lock(folder_);
        if (lock_) return;
    }
    throw Error(ENOSPC, "every umad number that libibumad looks for is taken");
}

UmadEntry::~UmadEntry() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
}

}  // namespace uroce
