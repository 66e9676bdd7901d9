#include "tests/fuzz/engines.hpp"

#include <algorithm>

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using abi::QpType;
using abi::WorkOpcode;

constexpr std::uint32_t buffer_bytes = 3000, depth = 4, steps_per_run = 24;
constexpr Domain bystanders_pd{2};
constexpr std::size_t secret_bytes = 64, telling_bytes = 24;

// This file gives the fuzzer no guidance, so it cannot learn these.
std::byte secret_byte(std::size_t at) {
    return static_cast<std::byte>((at * at * 0x9e3779b1U) >> 13 | 1);
}

EngineConfig config_with_everything(unsigned number, Input& input) {
    EngineConfig config = config_for(number);
    config.congestion.lossless = 0xff;
    if (input.below(4) != 3) config.recovery = abi::Recovery::selective;
    config.span_bytes = input.PickValueInArray({config.span_bytes, 1U, 2048U, 8192U});
    config.window_packets = input.PickValueInArray({config.window_packets, 2U, 8U});
    return config;
}

}  // namespace

bool leaks_secret(const Bytes& frame) {
    std::size_t matched = 0;
    for (const std::byte byte : frame) {
        matched = byte == secret_byte(matched) ? matched + 1 : byte == secret_byte(0) ? 1 : 0;
        if (matched == telling_bytes) return true;
    }
    return false;
}

Side::Side(sim::Network& network, unsigned number, Input& input)
    : host(network, config_with_everything(number, input)),
      srq(host.make_srq(depth)),
      xrc_srq(host.make_srq(depth, &host.make_cq(depth))) {
    if (input.below(4) == 3) host.hold_quota = std::make_shared<HoldQuota>(input.below(4000));
    for (const Reach reach : {Reach::mapped, Reach::copied, Reach::mixed})
        buffers.push_back(&host.make_buffer(buffer_bytes, {.reach = reach}));
    if (input.ConsumeBool()) host.memory.unmapped = std::span(buffers[1]->bytes).subspan(2000);
    for (const Grant::Kind kind : {Grant::Kind::window_type_1, Grant::Kind::window_type_2})
        windows.push_back(&host.make_window(kind));
    const QpType xrc = number == 1 ? QpType::xrc_send : QpType::xrc_receive;
    for (const QpType type : {QpType::rc, QpType::uc, QpType::ud, xrc})
        qps.push_back(&host.make_qp({.type = type, .depth = depth}));
    qps.push_back(&host.make_qp({.srq = &srq, .depth = depth}));
}

Engines::Engines(Input& input) : input_(input) {
    for (const unsigned number : {1, 2}) sides.emplace_back(network, number, input);
    abi::QpAttributes attributes = usual_attributes();
    attributes.path_mtu_bytes = 256 << input.below(3);
    attributes.path.source_index = input.ConsumeBool() ? 1 : 0;
    attributes.send_psn = input.ConsumeBool() ? mask_24_bits - 2 : 0;
    for (std::size_t i = 0; i != sides[0].qps.size(); ++i)
        connect(*sides[0].qps[i], *sides[1].qps[i], attributes);

    Host& host = sides[0].host;
    secret_ = &host.make_buffer(secret_bytes, {.pd = bystanders_pd});
    for (std::size_t at = 0; at != secret_bytes; ++at) secret_->bytes[at] = secret_byte(at);
    for (Qp*& qp : bystanders_)
        qp = &host.make_qp({.depth = 1, .domain = bystanders_pd, .owner = {1, 1}});
    connect(*bystanders_[0], *bystanders_[1]);
    bystanders_[1]->post_receive(0, {secret_->whole()});
}

Work Engines::plausible_work(const Side& from, const Side& to, std::size_t qp) {
    Work work{.opcode = static_cast<WorkOpcode>(input_.below(11))};
    if (work.opcode > WorkOpcode::send_with_invalidate) work.opcode = WorkOpcode::atomic_write;
    const Buffer& local = *input_.one_of(from.buffers);
    const std::uint32_t length = abi::is_atomic(work.opcode) ? 8 : input_.below(buffer_bytes);
    work.sges = {local.sge(0, length / 3), local.sge(length / 3, length - length / 3)};
    work.remote = input_.one_of(to.buffers)->remote();
    work.remote.srq_number = to.xrc_srq.queue.number;
    if (input_.below(8) == 7)
        work.remote.key = static_cast<std::uint32_t>(input_.one_of(to.windows)->key);
    work.flags = static_cast<std::uint8_t>(input_.below(8));
    if (work.opcode == WorkOpcode::atomic_write) work.inline_data.resize(8);

    const Side& invalidated = work.opcode == WorkOpcode::local_invalidate ? from : to;
    work.immediate = static_cast<std::uint32_t>(invalidated.windows[1]->key);
    const auto window = static_cast<std::uint32_t>(input_.one_of(from.windows)->key);
    work.bind = {local.address(), length, window, window + 1, local.key(), remote_access};
    work.datagram = {{.destination = to.host.engine.config().addresses[0].gid},
                     to.qps[qp]->number(),
                     default_qkey};
    return work;
}

void Engines::post_some_work() {
    const std::uint32_t first = input_.below(2);
    const Side& from = sides[first];
    Side& to = sides[1 - first];
    const std::size_t index = input_.below(from.qps.size());
    if (input_.below(4) != 3) {
        const std::vector receive{input_.one_of(to.buffers)->whole()};
        to.qps[index]->post_receive(0, receive);
        to.srq.post_receive(0, receive);
        to.xrc_srq.post_receive(0, receive);
    }
    from.qps[index]->post(plausible_work(from, to, index));
}

void Engines::agree_on_recovery() {
    for (const Side& side : sides) {
        for (Qp* qp : side.qps) {
            if (qp->pair.is_reliable() && qp->pair.type != QpType::xrc_receive)
                qp->post({.opcode = WorkOpcode::write, .flags = 0});
        }
    }
    network.run_for(100us);
}

void Engines::change_some_memory() {
    Bytes& bytes = input_.one_of(input_.one_of(sides).buffers)->bytes;
    std::ranges::fill(bytes, input_.any<std::byte>());
}

void Engines::run_a_little() {
    const Time deadline = network.now() + 1us * (std::int64_t{1} << input_.below(20));
    for (std::uint32_t step = 0; step != steps_per_run && network.step(deadline);) ++step;
    if (input_.ConsumeBool()) return;
    for (const Side& side : sides) {
        for (Qp* qp : side.qps) {
            for (Cq* cq : {&qp->send_cq, &qp->receive_cq}) {
                for (std::uint32_t left = 2 * depth; left != 0 && cq->poll();) --left;
            }
        }
    }
}

std::vector<std::uint32_t> Engines::names() const {
    std::vector<std::uint32_t> all{0, 1, ~0U, 1U << 31, mask_24_bits, secret_->key()};
    for (const Qp* qp : bystanders_) all.push_back(qp->number());
    for (const Side& side : sides) {
        for (const Buffer* buffer : side.buffers) all.push_back(buffer->key());
        for (const Grant* window : side.windows)
            all.push_back(static_cast<std::uint32_t>(window->key));
        for (const Qp* qp : side.qps) all.push_back(qp->number());
    }
    return all;
}

void Engines::check_bystander(bool may_have_been_addressed) {
    // A frame that has the address of a QP's peer is that peer's, for all that RoCE can tell.
    if (may_have_been_addressed) return;
    for (std::size_t at = 0; at != secret_bytes; ++at)
        insist(secret_->bytes[at] == secret_byte(at), "the bystander's memory is unchanged");
    for (Qp* qp : bystanders_) {
        insist(qp->events.empty() && !qp->send_cq.poll() && !qp->receive_cq.poll(),
               "the bystander hears of nothing");
        insist(qp->pair.state() == abi::QpState::rts && !qp->pair.responder.heard_from_peer,
               "the bystander's connection is untouched");
    }
}

}  // namespace uroce::test
