// A link's place in RUNTIME/sys/class/infiniband_mad, whose entries are numbered and not named.
#pragma once

#include <string>

#include "common/os/unique_fd.hpp"

namespace uroce {

// A link holds a lock on its folder, so one that is not locked is a dead link's.
class UmadEntry {
public:
    // Takes a number that no running link and no real device has. Throws if it cannot.
    UmadEntry(const std::string& class_folder, const std::string& link_name);
    UmadEntry(const UmadEntry&) = delete;
    UmadEntry& operator=(const UmadEntry&) = delete;
    ~UmadEntry();

    unsigned number() const { return number_; }
    const std::string& folder() const { return folder_; }

private:
    unsigned number_ = 0;
    std::string folder_;
    UniqueFd lock_;
};

}  // namespace uroce
