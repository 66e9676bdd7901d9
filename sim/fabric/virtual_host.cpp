#include "sim/fabric/virtual_host.hpp"

#include <stdexcept>

#include "sim/qp_setup.hpp"

namespace uroce::sim {
namespace {

constexpr Domain domain{1};
constexpr std::uint8_t flow_dscp = 26, flow_priority = 3;

// The queue is emptied after every call into the engine, in which several QPs may fail.
constexpr std::uint32_t completion_entries = 16 * VirtualHost::max_depth;

}  // namespace

EngineConfig host_config(unsigned number, const PortSettings& port, std::uint64_t seed) {
    const std::uint32_t ip = (198U << 24 | 18U << 16) + number + 1;
    const Gid gid = ipv4_gid(htonl(ip));
    const bool global = port.pfc.global == GlobalPause::on;
    return {.mac = mac_derived_from(gid),
            .addresses = {{gid, ipv4_prefix_offset + 15}},
            .min_ack_timeout = {},
            .congestion = {.link_bits_per_second = port.bits_per_second,
                           .trust = port.trust,
                           .priority_of_dscp = port.priority_of_dscp,
                           .lossless = global ? all_priorities : port.pfc.priorities,
                           .global_pause = global},
            .seed = seed << 20 ^ number};
}

WriteFlow::WriteFlow(VirtualHost& host, std::size_t index, const FlowSettings& settings)
    : host_(host),
      index_(index),
      settings_(settings),
      sends_(abi::send_ring_shape(settings.depth, 1, 0)),
      qp_({abi::QpType::rc, domain, this, sends_.ring(), {}, &host.cq_, &host.cq_}) {}

void WriteFlow::connect(const WriteFlow& peer, Time now) {
    peer_key_ = peer.host_.key();
    const abi::QpAttributes attributes{
        .path = {.destination = peer.host_.engine_.config().addresses.at(0).gid,
                 .traffic_class = flow_dscp << 2,
                 .service_level = flow_priority},
        .destination_qpn = static_cast<std::uint32_t>(peer.qp_.number),
        .access = abi::access::remote_write,
        .path_mtu_bytes = wire::max_path_mtu,
        .port = 1,
        .timeout = settings_.timeout,
        .retry_count = settings_.retry_count};
    bring_up(host_.engine_, qp_, attributes, now);
}

void WriteFlow::start(Time now, std::uint64_t messages) {
    unposted_ = messages;
    post(now);
}

void WriteFlow::post(Time now) {
    const abi::SendEntry entry{index_, abi::WorkOpcode::write, abi::send_flag::signalled, 1,
                               0,      {{0, peer_key_}}};
    const abi::Sge source{0, settings_.message_bytes, host_.key()};
    for (; unposted_ != 0 && !failure_ && posted_at_.size() < settings_.depth; --unposted_) {
        if (!sends_.post(entry, std::as_bytes(std::span(&source, 1)))) break;
        posted_at_.push_back(now);
        host_.engine_.handle_doorbell(qp_, now);
    }
}

void WriteFlow::handle_completion(const abi::Completion& completion, Time now) {
    const Time took = now - posted_at_.front();
    posted_at_.pop_front();
    if (completion.status != Status::success) {
        failure_ = failure_.value_or(completion.status);
        return;
    }
    ++completed_;
    if (on_message) on_message(took);
    post(now);
}

std::uint64_t WriteFlow::acknowledged_bytes() const {
    const std::uint64_t whole = completed_ * settings_.message_bytes;
    if (failure_ || is_idle()) return whole;
    const Psn first(
        static_cast<std::uint32_t>(completed_ * qp_.packets_for(settings_.message_bytes)));
    return whole + std::uint64_t{qp_.requester.unacknowledged.since(first)} * qp_.mtu();
}

VirtualHost::VirtualHost(EngineConfig config, std::optional<ReceiveRing> ring)
    : engine_(std::move(config), *this),
      completions_(completion_entries),
      cq_(completions_.ring(), *this, false),
      ring_frames_(ring ? ring->frames : 0),
      processor_(ring ? ring->bits_per_second : 1) {
    if (!memory_) throw std::bad_alloc();
    region_.grant = {.pd = domain,
                     .access = abi::access::local_write | abi::access::remote_write,
                     .length = max_message_bytes,
                     .region = &region_};
    region_.spans = {{0, max_message_bytes, static_cast<std::byte*>(memory_.get()), &memory_lost_}};
    engine_.registry().keys().add(region_.grant);
}

VirtualHost::~VirtualHost() {
    for (WriteFlow& flow : flows_) engine_.registry().remove(flow.qp_);
}

WriteFlow& VirtualHost::add_flow(const FlowSettings& settings) {
    if (settings.message_bytes > max_message_bytes || settings.depth - 1 >= max_depth) {
        throw std::invalid_argument("a flow has 1 to 256 messages in flight, of up to 64 MiB");
    }
    if (flows_.size() == abi::max_qps)
        throw std::length_error("the host has no room for another QP");
    WriteFlow& flow = flows_.emplace_back(*this, flows_.size(), settings);
    engine_.registry().add(flow.qp_);
    return flow;
}

void VirtualHost::handle_frames(std::span<const Frame> frames, Time now) {
    if (ring_frames_ == 0) {
        engine_.handle_frames(frames, now);
        return reap(now);
    }
    for (const Frame& frame : frames) {
        if (ring_.size() == ring_frames_) {
            ++ring_drops_;
            continue;
        }
        ring_.emplace_back(processor_.send(frame.length, now),
                           Bytes(frame.data, frame.data + frame.length));
    }
}

void VirtualHost::take_from_ring(Time now) {
    for (; !ring_.empty() && ring_.front().first <= now; ring_.pop_front()) {
        engine_.handle_receive_fill(static_cast<double>(ring_.size() - 1) / ring_frames_);
        Bytes& bytes = ring_.front().second;
        const Frame frame{bytes.data(), static_cast<std::uint32_t>(bytes.size())};
        engine_.handle_frames({&frame, 1}, now);
    }
}

std::size_t VirtualHost::poll_frames(std::span<Frame> buffers, Time now) {
    const std::size_t count = engine_.poll_frames(buffers, now);
    reap(now);
    return count;
}

void VirtualHost::handle_timeouts(Time now) {
    take_from_ring(now);
    if (engine_.next_deadline() <= now) engine_.handle_timeouts(now);
    reap(now);
}

Time VirtualHost::next_deadline() const {
    return std::min(engine_.next_deadline(), ring_.empty() ? never : ring_.front().first);
}

void VirtualHost::reap(Time now) {
    while (const std::optional<abi::Completion> completion = completions_.poll()) {
        flows_[completion->id].handle_completion(*completion, now);
    }
}

WriteFlow& connect(VirtualHost& sender, VirtualHost& receiver, const FlowSettings& settings,
                   Time now) {
    WriteFlow& from = sender.add_flow(settings);
    WriteFlow& to = receiver.add_flow(settings);
    from.connect(to, now);
    to.connect(from, now);
    return from;
}

}  // namespace uroce::sim
