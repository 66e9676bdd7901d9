// The files that a kernel driver would show in /sys, for libraries that read them and not verbs.
#pragma once

#include <optional>
#include <string>

#include "dpdk_app/control/umad_entry.hpp"
#include "host_abi/control.hpp"
#include "host_abi/sysfs_paths.hpp"

namespace uroce {

// The owner holds the link's lock, so a tree that is there already is a dead link's.
class SysfsTree {
public:
    SysfsTree(std::string link_name, const abi::LinkInfo& link);
    SysfsTree(const SysfsTree&) = delete;
    SysfsTree& operator=(const SysfsTree&) = delete;
    ~SysfsTree();

    // Each file changes in one step. A failure is only logged, since verbs work without the tree.
    void update(const abi::LinkInfo& link) const;

    std::string port_folder() const { return paths_.device + "/ports/1"; }

private:
    void add_nodes();
    void remove() const;

    std::string name_;
    abi::SysfsPaths paths_;
    std::optional<UmadEntry> umad_;
};

}  // namespace uroce
