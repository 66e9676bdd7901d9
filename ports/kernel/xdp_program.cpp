#include "ports/kernel/xdp_program.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <spdlog/spdlog.h>

#include "common/os/errors.hpp"
#include "ports/kernel/filters/filters.hpp"

namespace uroce {

XdpProgram::XdpProgram(unsigned interface) : object_(nullptr, bpf_object__close) {
    // A failure is often expected, so libbpf explains it only under SPDLOG_LEVEL=debug.
    if (!spdlog::should_log(spdlog::level::debug)) libbpf_set_print(nullptr);
    object_.reset(bpf_object__open_mem(xdp_filter.data(), xdp_filter.size(), nullptr));
    if (!object_) throw_errno("read the XDP program");
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object_.get(), "addresses"),
                             DeviceFacts::max_addresses);
    if (bpf_object__load(object_.get()) != 0) throw_errno("load the XDP program");
    sockets_ = bpf_object__find_map_fd_by_name(object_.get(), "sockets");
    addresses_ = bpf_object__find_map_fd_by_name(object_.get(), "addresses");
    const int program = bpf_program__fd(bpf_object__next_program(object_.get(), nullptr));
    attachment_ =
        checked_fd(bpf_link_create(program, static_cast<int>(interface), BPF_XDP, nullptr),
                   "attach the XDP program");
}

void XdpProgram::deliver(unsigned queue, int socket) {
    if (bpf_map_update_elem(sockets_, &queue, &socket, BPF_ANY) != 0) {
        throw_errno("give the XDP program its socket");
    }
}

void XdpProgram::set_addresses(std::span<const LinkAddress> addresses) {
    std::set<Gid> wanted;
    for (const LinkAddress& address : addresses) wanted.insert(address.gid);
    wanted.erase(Gid{});
    for (const Gid& gid : listed_) {
        if (!wanted.contains(gid)) bpf_map_delete_elem(addresses_, &gid);
    }
    const int present = 1;
    for (const Gid& gid : wanted) bpf_map_update_elem(addresses_, &gid, &present, BPF_NOEXIST);
    listed_ = std::move(wanted);
}

}  // namespace uroce
