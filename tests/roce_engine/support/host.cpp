#include "tests/roce_engine/support/host.hpp"

#include <stdexcept>

#include "sim/qp_setup.hpp"

namespace uroce::test {
namespace {

using abi::QpState;
using abi::QpType;

LinkAddress link_address_of(unsigned number, bool ipv6) {
    LinkAddress address = parse_link_address(ipv6 ? "fd00:198:18::" : "198.18.0.0").value();
    address.gid.back() = static_cast<std::uint8_t>(number);
    return address;
}

void insist(const std::optional<Refusal>& refusal) {
    if (refusal) throw std::runtime_error(refusal->explanation);
}

}  // namespace

Gid address_of(unsigned number, bool ipv6) {
    return link_address_of(number, ipv6).gid;
}

EngineConfig config_for(unsigned number) {
    return {.mac = mac_derived_from(address_of(number)),
            .addresses = {link_address_of(number, false), link_address_of(number, true)},
            .min_ack_timeout = {},
            .max_neighbours = 64,
            .seed = number};
}

std::size_t Memory::copy(std::span<const Copy> copies, bool writing) {
    ++calls;
    if (before_call) before_call();
    std::size_t whole = 0;
    for (const Copy& one : copies) {
        auto* remote = reinterpret_cast<std::byte*>(one.remote);
        if (remote < unmapped.data() + unmapped.size() && unmapped.data() < remote + one.length) {
            break;
        }
        if (writing && before_write) before_write(one);
        std::memcpy(writing ? remote : one.local, writing ? one.local : remote, one.length);
        ++whole;
    }
    return whole;
}

std::vector<abi::Completion> Cq::drain() {
    std::vector<abi::Completion> all;
    while (const auto completion = poll()) all.push_back(*completion);
    return all;
}

abi::QpAttributes usual_attributes() {
    return {.qkey = default_qkey,
            .access = remote_access,
            .path_mtu_bytes = 1024,
            .initiator_depth = 4,
            .responder_resources = 4,
            .min_rnr_timer = 12,
            .port = 1,
            .timeout = 10,
            .retry_count = 7,
            .rnr_retry = 7};
}

Qp::Qp(Host& on, const QpOptions& options)
    : host(on),
      send_cq(options.send_cq != nullptr ? *options.send_cq : on.make_cq(2 * options.depth)),
      receive_cq(options.receive_cq != nullptr ? *options.receive_cq
                                               : on.make_cq(2 * options.depth)),
      sends(abi::send_ring_shape(options.depth, sges_per_entry, inline_bytes_per_entry)),
      receives(abi::receive_ring_shape(options.depth, sges_per_entry)),
      pair({options.type, options.domain, this,
            options.type == QpType::xrc_receive ? abi::WorkRing{} : sends.ring(),
            options.srq != nullptr || options.type >= QpType::xrc_send ? abi::WorkRing{}
                                                                       : receives.ring(),
            &send_cq.queue, &receive_cq.queue,
            options.srq != nullptr ? &options.srq->queue : nullptr, options.block_own_multicast,
            options.owner, on.hold_quota}) {}

bool Qp::post(const Work& work) {
    abi::SendEntry entry{work.id, work.opcode, work.flags, 0, work.immediate, {work.remote}};
    if (pair.type == QpType::ud) entry.datagram = work.datagram;
    if (work.opcode == abi::WorkOpcode::bind_window) entry.bind = work.bind;
    const bool is_inline = !work.inline_data.empty();
    if (is_inline) entry.flags |= abi::send_flag::inline_data;
    entry.count =
        static_cast<std::uint16_t>(is_inline ? work.inline_data.size() : work.sges.size());
    if (!sends.post(entry, is_inline ? work.inline_data : std::as_bytes(std::span(work.sges)))) {
        return false;
    }
    host.engine.handle_doorbell(pair, host.network.now());
    return true;
}

bool Qp::post_receive(std::uint64_t id, const std::vector<abi::Sge>& sges) {
    if (!receives.post_receive(id, sges)) return false;
    if (receives.ring().header().flushing != 0) {
        host.engine.handle_doorbell(pair, host.network.now());
    }
    return true;
}

std::optional<Refusal> Qp::modify(const abi::QpAttributes& attributes, std::uint32_t mask) {
    return host.engine.registry().modify(pair, attributes, mask, host.network.now());
}

void Qp::move_to(QpState state) {
    insist(modify({.state = state}, abi::qp_mask::state));
}

void Qp::bring_up(abi::QpAttributes attributes, QpState last) {
    sim::bring_up(host.engine, pair, attributes, host.network.now(), last);
}

void connect(Qp& a, Qp& b, abi::QpAttributes attributes) {
    for (const auto& [own, peer] : {std::pair(&a, &b), std::pair(&b, &a)}) {
        attributes.path.destination =
            peer->host.engine.config().addresses.at(attributes.path.source_index).gid;
        attributes.destination_qpn = peer->number();
        own->bring_up(attributes);
        std::swap(attributes.send_psn, attributes.receive_psn);
    }
}

Host::Host(sim::Network& attached_to, EngineConfig config)
    : network(attached_to), engine(std::move(config), *this) {
    network.attach(engine);
}

Buffer& Host::make_buffer(std::size_t bytes, const BufferOptions& options) {
    Buffer& buffer = buffers_.emplace_back();
    buffer.bytes.resize(bytes);
    Region& region = buffer.region;
    region.grant = {Grant::Kind::region, {},    options.pd, options.access,
                    options.iova,        bytes, &region};
    region.space = &memory;
    region.address = reinterpret_cast<std::uintptr_t>(buffer.bytes.data());

    // As with pages, no aligned word is split between spans.
    const std::size_t fifth = bytes / 5 / 8 * 8;
    const auto map = [&](std::size_t offset, std::size_t length) {
        if (length != 0)
            region.spans.push_back({offset, length, &buffer.bytes[offset], &buffer.lost});
    };
    if (options.reach == Reach::mapped) map(0, bytes);
    if (options.reach == Reach::mixed) {
        map(fifth, fifth);
        map(3 * fifth, fifth);
    }
    engine.registry().keys().add(region.grant);
    return buffer;
}

Grant& Host::make_window(Grant::Kind kind, Domain pd) {
    Grant& window = windows_.emplace_back(Grant{.kind = kind, .pd = pd});
    engine.registry().keys().add(window);
    return window;
}

Srq& Host::make_srq(std::uint32_t entries, Cq* xrc_cq) {
    Srq& srq = srqs_.emplace_back(abi::receive_ring_shape(entries, sges_per_entry));
    srq.queue.work = WorkQueue(srq.ring());
    srq.queue.pd = default_pd;
    srq.queue.observer = &srq;
    if (xrc_cq != nullptr) {
        srq.queue.xrc_domain = default_pd;
        srq.queue.xrc_cq = &xrc_cq->queue;
    }
    engine.registry().add(srq.queue);
    return srq;
}

Qp& Host::make_qp(const QpOptions& options) {
    Qp& qp = qps_.emplace_back(*this, options);
    engine.registry().add(qp.pair);
    return qp;
}

}  // namespace uroce::test
