#include "ports/kernel/xdp_program.hpp"

#include <bpf/bpf.h>

#include <map>
#include <vector>

#include "common/net/address.hpp"
#include "common/net/ethernet.hpp"
#include "common/os/errors.hpp"

namespace uroce {
namespace {

enum Register : std::uint8_t { result, first, second, third, context = 6, frame, end, stack = 10 };
enum class Label { ipv6, is_it_ours, take, pass };

// The program is short enough to write out, which spares the build a compiler for BPF.
// NOLINTBEGIN(misc-redundant-expression): several parts of opcodes are 0.
class Assembler {
public:
    void set(Register to, std::int32_t value) {
        emit(BPF_ALU64 | BPF_MOV | BPF_K, to, {}, 0, value);
    }
    void set_sum(Register to, Register from, std::int32_t offset) {
        emit(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
        if (offset != 0) emit(BPF_ALU64 | BPF_ADD | BPF_K, to, {}, 0, offset);
    }
    void set_map(Register to, const UniqueFd& map) {
        emit(BPF_LD | BPF_DW | BPF_IMM, to, Register{BPF_PSEUDO_MAP_FD}, 0, map.get());
        code_.emplace_back();
    }
    void load(int size, Register to, Register base, int offset) {
        emit(BPF_LDX | BPF_MEM | size, to, base, offset, 0);
    }
    void push(int size, int offset, Register from) {
        emit(BPF_STX | BPF_MEM | size, stack, from, offset, 0);
    }
    void jump_if(Register left, int test, std::int32_t right, Label label) {
        jumps_[code_.size()] = label;
        emit(BPF_JMP | BPF_K | test, left, {}, 0, right);
    }
    void jump(Label label) { jump_if({}, BPF_JA, 0, label); }
    void jump_if_shorter(std::int32_t bytes, Label label) {
        set_sum(result, frame, bytes);
        jumps_[code_.size()] = label;
        emit(BPF_JMP | BPF_X | BPF_JGT, result, end, 0, 0);
    }
    // Tests a field of the frame, which is in network order.
    void jump_if_field(int size, int offset, int test, std::uint16_t value, Label label) {
        load(size, result, frame, offset);
        jump_if(result, test, size == BPF_H ? wire::swap_bytes(value) : value, label);
    }
    void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, {}, {}, 0, helper); }
    void leave() { emit(BPF_JMP | BPF_EXIT, {}, {}, 0, 0); }
    void place(Label label) { places_[label] = code_.size(); }

    std::vector<bpf_insn> finish() {
        for (const auto& [at, label] : jumps_) {
            code_[at].off = static_cast<std::int16_t>(places_.at(label) - at - 1);
        }
        return code_;
    }

private:
    void emit(int code, Register to, Register from, int offset, std::int32_t value) {
        code_.push_back({static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(to & 15),
                         static_cast<std::uint8_t>(from & 15), static_cast<std::int16_t>(offset),
                         value});
    }

    std::vector<bpf_insn> code_;
    std::map<std::size_t, Label> jumps_;
    std::map<Label, std::size_t> places_;
};
// NOLINTEND(misc-redundant-expression)

std::vector<bpf_insn> assemble(const UniqueFd& sockets, const UniqueFd& addresses) {
    using namespace wire;
    using enum Label;
    constexpr int ip = ethernet_bytes;
    constexpr int gid = -int{sizeof(Gid)};  // the destination, on the stack
    Assembler a;
    a.set_sum(context, first, 0);
    a.load(BPF_W, frame, context, offsetof(xdp_md, data));
    a.load(BPF_W, end, context, offsetof(xdp_md, data_end));
    a.jump_if_shorter(ip + ipv4_bytes + udp_bytes, pass);
    a.jump_if_field(BPF_H, ip - 2, BPF_JEQ, ether_type_mac_control, take);
    a.jump_if_field(BPF_H, ip - 2, BPF_JNE, ether_type_ipv4, ipv6);

    a.jump_if_field(BPF_B, ip, BPF_JNE, 0x45, pass);
    a.jump_if_field(BPF_H, ip + 6, BPF_JSET, ipv4_fragment_bits, pass);
    a.jump_if_field(BPF_B, ip + 9, BPF_JNE, ip_protocol_udp, pass);
    a.jump_if_field(BPF_H, ip + ipv4_bytes + 2, BPF_JNE, roce_udp_port, pass);
    a.set(result, 0);
    a.push(BPF_DW, gid, result);
    a.set(result, ~0xffff);
    a.push(BPF_W, gid + 8, result);
    a.load(BPF_W, result, frame, ip + 16);
    a.push(BPF_W, gid + 12, result);
    a.jump(is_it_ours);

    a.place(ipv6);
    a.jump_if_shorter(ip + ipv6_bytes + udp_bytes, pass);
    a.jump_if_field(BPF_H, ip - 2, BPF_JNE, ether_type_ipv6, pass);
    a.jump_if_field(BPF_B, ip + 6, BPF_JNE, ip_protocol_udp, pass);
    a.jump_if_field(BPF_H, ip + ipv6_bytes + 2, BPF_JNE, roce_udp_port, pass);
    for (const int word : {0, 4, 8, 12}) {
        a.load(BPF_W, result, frame, ip + 24 + word);
        a.push(BPF_W, gid + word, result);
    }

    a.place(is_it_ours);
    a.jump_if_field(BPF_B, 0, BPF_JSET, 1, take);  // multicast
    a.set_map(first, addresses);
    a.set_sum(second, stack, gid);
    a.call(BPF_FUNC_map_lookup_elem);
    a.jump_if(result, BPF_JEQ, 0, pass);

    a.place(take);
    a.set_map(first, sockets);
    a.load(BPF_W, second, context, offsetof(xdp_md, rx_queue_index));
    a.set(third, XDP_PASS);  // for a queue with no socket
    a.call(BPF_FUNC_redirect_map);
    a.leave();

    a.place(pass);
    a.set(result, XDP_PASS);
    a.leave();
    return a.finish();
}

UniqueFd make_map(bpf_map_type type, std::uint32_t key_bytes, std::uint32_t entries) {
    return checked_fd(bpf_map_create(type, "uroce", key_bytes, sizeof(int), entries, nullptr),
                      "make a BPF map");
}

}  // namespace

XdpProgram::XdpProgram(unsigned interface)
    : sockets_(make_map(BPF_MAP_TYPE_XSKMAP, sizeof(int), 1)),
      addresses_(make_map(BPF_MAP_TYPE_HASH, sizeof(Gid), DeviceFacts::max_addresses)) {
    const std::vector<bpf_insn> code = assemble(sockets_, addresses_);
    const UniqueFd program =
        checked_fd(bpf_prog_load(BPF_PROG_TYPE_XDP, "uroce", "", code.data(), code.size(), nullptr),
                   "load the XDP program");
    attachment_ =
        checked_fd(bpf_link_create(program.get(), static_cast<int>(interface), BPF_XDP, nullptr),
                   "attach the XDP program");
}

void XdpProgram::deliver_to(int socket) {
    const int queue = 0;
    if (bpf_map_update_elem(sockets_.get(), &queue, &socket, BPF_ANY) != 0) {
        throw_errno("give the XDP program its socket");
    }
}

void XdpProgram::set_addresses(std::span<const LinkAddress> addresses) {
    std::set<Gid> wanted;
    for (const LinkAddress& address : addresses) wanted.insert(address.gid);
    wanted.erase(Gid{});
    for (const Gid& gid : listed_) {
        if (!wanted.contains(gid)) bpf_map_delete_elem(addresses_.get(), &gid);
    }
    const int present = 1;
    for (const Gid& gid : wanted)
        bpf_map_update_elem(addresses_.get(), &gid, &present, BPF_NOEXIST);
    listed_ = std::move(wanted);
}

}  // namespace uroce
