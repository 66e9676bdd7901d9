#include "dpdk_app/control/sysfs_tree.hpp"

#include <rdma/ib_user_mad.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/utsname.h>

#include <bit>
#include <filesystem>
#include <fstream>
#include <span>

#include "common/os/errors.hpp"
#include "common/os/interface_name.hpp"

namespace uroce {
namespace {

namespace fs = std::filesystem;

// As ibv_query_port gives them.
constexpr std::uint32_t supports_cm = 1U << 16;
constexpr std::uint32_t has_ip_based_gids = 1U << 26;

// The kernel's numbers for these character devices.
constexpr unsigned device_major = 231;
constexpr unsigned first_verbs_minor = 192;

void write_line(const fs::path& path, const std::string& line) {
    if (std::string old; std::getline(std::ifstream(path), old) && old == line) return;
    fs::create_directories(path.parent_path());
    // Links that start together write some of the same files.
    const fs::path draft = path.parent_path() / fmt::format(".draft{}", ::getpid());
    std::ofstream file(draft);
    file << line << '\n';
    file.close();
    if (!file) throw_errno("write " + path.string());
    fs::rename(draft, path);
}

// As in "fe80:0000:0000:0000".
std::string in_groups(std::span<const std::uint8_t> bytes) {
    std::string text;
    for (std::size_t at = 0; at < bytes.size(); at += 2) {
        text += fmt::format("{}{:02x}{:02x}", at == 0 ? "" : ":", bytes[at], bytes[at + 1]);
    }
    return text;
}

// A mask in words of 32 bits, the highest first. No core is nearer to the link than another.
std::string all_cores() {
    const long cores = std::clamp<long>(::sysconf(_SC_NPROCESSORS_CONF), 1, CPU_SETSIZE);
    std::string mask = fmt::format("{:x}", UINT32_MAX >> (31 - (cores - 1) % 32));
    for (long left = cores; left > 32; left -= 32) mask += ",ffffffff";
    return mask;
}

// As rdma-ndd would set it.
std::string node_description(const std::string& link_name) {
    constexpr std::size_t longest = 64;
    utsname system{};
    ::uname(&system);
    const std::string_view host = system.nodename;
    return fmt::format("{} {}", host.substr(0, host.find('.')), link_name).substr(0, longest);
}

void write_device(const fs::path& device, const abi::LinkInfo& link) {
    const std::string guid = in_groups(std::bit_cast<std::array<std::uint8_t, 8>>(link.guid));
    write_line(device / "node_type", link.is_iwarp() ? "4: RNIC" : "1: CA");
    write_line(device / "node_guid", guid);
    write_line(device / "sys_image_guid", guid);
    write_line(device / "fw_ver", UROCE_VERSION);
    write_line(device / "hw_rev", fmt::format("{:#x}", abi::version));
    write_line(device / "hca_type", "uroce");
    write_line(device / "node_desc", node_description(device.filename()));
    write_line(device / "board_id", "uroce");  // node_exporter skips a device without one
    write_line(device / "device/numa_node", "-1");
    write_line(device / "device/local_cpus", all_cores());
}

void write_port(const fs::path& port, const abi::LinkInfo& link) {
    write_line(port / "state", link.up ? "4: ACTIVE" : "1: DOWN");
    write_line(port / "phys_state", link.up ? "5: LinkUp" : "2: Polling");
    write_line(port / "link_layer", link.lid != 0 ? "InfiniBand" : "Ethernet");
    write_line(port / "rate", "100 Gb/sec (4X EDR)");
    write_line(port / "lid", fmt::format("{:#x}", link.lid));
    write_line(port / "lid_mask_count", "0");
    write_line(port / "sm_lid", fmt::format("{:#x}", link.lid));
    write_line(port / "sm_sl", "0");
    write_line(port / "has_smi", "0");
    write_line(port / "cap_mask",
               fmt::format("{:#010x}", supports_cm | (link.shows_roce() ? has_ip_based_gids : 0)));
    write_line(port / "pkeys/0", "0xffff");
}

// An empty entry reads as zeros, and has no attributes that can be read.
void write_gids(const fs::path& port, const abi::LinkInfo& link, const std::string& interface) {
    for (std::uint32_t index = 0; index < abi::max_addresses; ++index) {
        const std::string entry = std::to_string(index);
        const fs::path type = port / "gid_attrs/types" / entry;
        const fs::path netdev = port / "gid_attrs/ndevs" / entry;
        const bool used = link.has_address_at(index);
        write_line(port / "gids" / entry, in_groups(used ? link.addresses[index].gid : Gid{}));
        if (used) {
            write_line(type, link.shows_roce() ? "RoCE v2" : "IB/RoCE v1");
            write_line(netdev, interface);
        } else {
            fs::remove(type);
            fs::remove(netdev);
        }
    }
}

}  // namespace

SysfsTree::SysfsTree(std::string link_name, const abi::LinkInfo& link)
    : name_(std::move(link_name)), paths_(abi::RuntimeDir(), name_) {
    remove();
    update(link);
    add_nodes();
}

SysfsTree::~SysfsTree() {
    remove();
}

void SysfsTree::update(const abi::LinkInfo& link) const {
    try {
        const fs::path port = port_folder();
        write_line(paths_.verbs + "/ibdev", name_);
        write_device(paths_.device, link);
        // Where there is no interface, libfabric is shown one with the link's name.
        const std::string shared = interface_name(link.interface_index);
        write_gids(port, link, shared.empty() ? name_ : shared);
        write_port(port, link);
    } catch (const std::runtime_error& error) {
        spdlog::warn("UCX and NCCL may not find this link: {}", error.what());
    }
}

void SysfsTree::add_nodes() {
    try {
        const fs::path umad = umad_.emplace(paths_.mad_class, name_).folder();
        const unsigned number = umad_->number();
        write_line(paths_.verbs + "/abi_version", "1");
        write_line(paths_.verbs + "/dev",
                   fmt::format("{}:{}", device_major, first_verbs_minor + number));
        write_line(paths_.mad_class + "/abi_version", std::to_string(IB_USER_MAD_ABI_VERSION));
        write_line(umad / "dev", fmt::format("{}:{}", device_major, number));
        write_line(umad / "port", "1");
        write_line(umad / "ibdev", name_);
    } catch (const std::runtime_error& error) {
        spdlog::warn("libibumad will not be able to open this link: {}", error.what());
    }
}

void SysfsTree::remove() const {
    std::error_code ignored;
    fs::remove_all(paths_.device, ignored);
    fs::remove_all(paths_.verbs, ignored);
}

}  // namespace uroce
