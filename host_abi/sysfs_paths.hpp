// Where a link keeps the files that a kernel driver would show in /sys.
#pragma once

#include <string>

#include "host_abi/runtime_dir.hpp"

namespace uroce::abi {

struct SysfsPaths {
    SysfsPaths(const RuntimeDir& runtime, const std::string& link)
        : device(runtime.path() + "/sys/class/infiniband/" + link),
          verbs(runtime.path() + "/sys/class/infiniband_verbs/" + link),
          mad_class(runtime.path() + "/sys/class/infiniband_mad") {}

    std::string device;  // ibv_device::ibdev_path
    std::string verbs;   // ibv_device::dev_path
    // All links share this. Each has a folder umadN there, whose file `ibdev` names it.
    std::string mad_class;
};

}  // namespace uroce::abi
