#include "tests/iwarp_engine/support/node.hpp"

#include <stdexcept>

namespace uroce::iwarp::test {

End::End(Node& on, const EndOptions& chosen)
    : node(on),
      options(chosen),
      sends(abi::send_ring_shape(options.depth, most_sges, most_inline_bytes)),
      receives(abi::receive_ring_shape(options.depth, most_sges)),
      pair({abi::QpType::rc, default_pd, this, sends.ring(),
            options.srq != nullptr ? abi::WorkRing{} : receives.ring(), &send_cq.queue,
            &receive_cq.queue, options.srq != nullptr ? &options.srq->queue : nullptr}) {
    node.registry.add(pair);
}

void End::open() {
    node.engine.open(*this, pair,
                     {.terms = options.terms, .tcp_segment_bytes = options.tcp_segment_bytes});
}

bool End::post(const Work& work) {
    const Bytes rest =
        work.inline_data.empty() ? std::as_bytes(std::span(work.sges)) : Bytes(work.inline_data);
    abi::SendEntry entry{work.id,        work.opcode,
                         work.flags,     static_cast<std::uint16_t>(work.sges.size()),
                         work.immediate, {work.remote}};
    if (!work.inline_data.empty()) {
        entry.flags |= abi::send_flag::inline_data;
        entry.count = static_cast<std::uint16_t>(rest.size());
    }
    if (work.opcode == abi::WorkOpcode::bind_window) entry.bind = work.bind;
    const bool posted = sends.post(entry, rest);
    node.engine.handle_doorbell(pair, node.now);
    return posted;
}

bool End::post_receive(std::uint64_t id, const std::vector<abi::Sge>& sges) {
    const bool posted = receives.post_receive(id, sges);
    if (pair.state() == abi::QpState::error) node.engine.handle_doorbell(pair, node.now);
    return posted;
}

std::optional<Refusal> End::move_to(abi::QpState state) {
    return node.registry.modify(pair, {.state = state}, abi::qp_mask::state, node.now);
}

std::size_t End::feed(Bytes bytes) {
    std::size_t done = 0;
    while (done != bytes.size() && is_open() && !wait) {
        const std::span<std::byte> room = node.engine.room_for(*this);
        if (room.empty()) throw std::runtime_error("the engine has no room to read into");
        const std::size_t count = std::min(room.size(), bytes.size() - done);
        std::memcpy(room.data(), &bytes[done], count);
        node.engine.receive(*this, count, node.now);
        done += count;
    }
    return done;
}

Data End::transmit() {
    return has_turn() ? Data() + node.engine.transmit(*this, node.now) : Data();
}

void End::note_taken() {
    node.engine.handle_taken(*this, node.now);
}

Data End::output() {
    Data all;
    while (has_turn()) {
        all = std::move(all) + transmit();
        note_taken();
    }
    return std::move(all) + std::exchange(farewell, {});
}

Buffer& Node::make_buffer(Data content, const BufferOptions& options) {
    Buffer& buffer = buffers_.emplace_back();
    buffer.bytes = std::move(content);
    const std::size_t length = buffer.bytes.size();
    buffer.region = {.grant = {.pd = options.pd,
                               .access = options.access,
                               .iova = options.iova,
                               .length = length,
                               .region = &buffer.region},
                     .space = &memory,
                     .address = reinterpret_cast<std::uintptr_t>(buffer.bytes.data())};
    const std::size_t edge = options.reach == Reach::mixed ? length / 3 / 8 * 8 : 0;
    if (options.reach != Reach::copied)
        buffer.region.spans = {{edge, length - 2 * edge, buffer.bytes.data() + edge, &buffer.lost}};
    registry.keys().add(buffer.region.grant);
    return buffer;
}

Grant& Node::make_window(const End& end, const Buffer& buffer, std::uint64_t offset,
                         std::uint64_t length) {
    Grant& window = windows_.emplace_back(Grant{Grant::Kind::window_type_2, {}, default_pd});
    registry.keys().add(window);
    if (!registry.keys().bind_window(default_pd, end.pair.serial,
                                     {buffer.address(offset), length, key_of(window),
                                      key_of(window), buffer.key(), uroce::test::remote_access}))
        throw std::runtime_error("the window cannot be bound");
    return window;
}

Srq& Node::make_srq(std::uint32_t entries) {
    Srq& srq = srqs_.emplace_back(abi::receive_ring_shape(entries, most_sges));
    srq.queue.work = WorkQueue(srq.ring());
    srq.queue.pd = default_pd;
    registry.add(srq.queue);
    return srq;
}

End& Node::make_end(const EndOptions& options) {
    return ends_.emplace_back(*this, options);
}

End& Node::connect(const EndOptions& options) {
    End& end = make_end(options);
    end.open();
    return end;
}

}  // namespace uroce::iwarp::test
