#include "lab/tester/streams.hpp"

#include "common/icrc/icrc.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint8_t stream_opcode = wire::opcode(wire::Service::uc, wire::Code::send_only);
constexpr unsigned epochs = (mask_24_bits + 1) / max_flows - 2;
constexpr double most_frames_to_catch_up = 64;

constexpr std::array<std::byte, wire::max_path_mtu> payload{};

double nanoseconds(Time time) {
    return static_cast<double>(time.count());
}

}  // namespace

std::uint32_t stream_frame_bytes(std::uint32_t payload_bytes, bool ipv6, bool tagged) {
    using namespace wire;
    return ethernet_bytes + (tagged ? vlan_bytes : 0) + (ipv6 ? ipv6_bytes : ipv4_bytes) +
           udp_bytes + bth_bytes + payload_bytes + icrc_bytes;
}

void Streams::clear(unsigned epoch) {
    stop();
    first_qpn_ = (1 + epoch % epochs) * max_flows;
}

void Streams::start(const StreamOrder& order, const MacAddress& next_hop, Time now) {
    std::erase_if(streams_, [&](const Stream& old) { return old.order.flow == order.flow; });
    if (order.frames == 0) return;
    const Qpn qpn{first_qpn_ + order.flow};
    const unsigned ecn = order.ecn_capable ? wire::ecn::capable : wire::ecn::not_capable;
    const wire::HeaderTemplate headers(
        {.source_mac = settings_.mac,
         .destination_mac = next_hop,
         .source = settings_.address.gid,
         .destination = settings_.peers[order.peer],
         .source_qpn = qpn,
         .destination_qpn = qpn,
         .traffic_class = static_cast<std::uint8_t>(order.traffic_class.dscp << 2 | ecn),
         .vlan = settings_.vlan,
         .priority = order.traffic_class.priority});
    streams_.push_back({order, headers, nanoseconds(now), 0});
}

void Streams::resume(PrioritySet priorities, Time now) {
    for (Stream& stream : streams_) {
        if (contains(priorities, stream.order.traffic_class.priority)) {
            stream.due_ns = std::max(stream.due_ns, nanoseconds(now));
        }
    }
}

std::size_t Streams::earliest(PrioritySet held) const {
    std::size_t best = streams_.size();
    for (std::size_t i = 0; i < streams_.size(); ++i) {
        const StreamOrder& order = streams_[i].order;
        if (contains(held, order.traffic_class.priority) || (order.waits_its_turn && i != 0))
            continue;
        if (best == streams_.size() || streams_[i].due_ns < streams_[best].due_ns) best = i;
    }
    return best;
}

Time Streams::next_frame(PrioritySet held) const {
    const std::size_t next = earliest(held);
    return next == streams_.size() ? never : Time(static_cast<Time::rep>(streams_[next].due_ns));
}

Streams::Written Streams::write_frame(std::byte* frame, PrioritySet held, Time now) {
    const auto stream = streams_.begin() + static_cast<std::ptrdiff_t>(earliest(held));
    const StreamOrder order = stream->order;
    const wire::HeaderTemplate& headers = stream->headers;
    const Psn psn(static_cast<std::uint32_t>(stream->sent));
    const std::uint32_t end =
        headers.write(frame, {.opcode = stream_opcode, .psn = psn}, order.payload_bytes) +
        order.payload_bytes;
    wire::store(frame + end, wire::icrc_kernel().copy_and_compute(
                                 {frame + headers.ip_offset(), frame + end}, headers.is_ipv6(),
                                 std::span(payload).first(order.payload_bytes)));
    const std::uint32_t length = end + wire::icrc_bytes;

    FlowCounts& counts = seen_.counts_of(order.flow);
    if (counts.sent++ == 0) counts.first_sent = now;
    counts.last_sent = now;
    counts.sent_bytes += wire::bytes_on_wire(length);
    if (order.bits_per_second == 0) {
        stream->due_ns = nanoseconds(now);
    } else {
        const double interval = nanoseconds_for(wire::bytes_on_wire(length), order.bits_per_second);
        stream->due_ns = std::max(stream->due_ns + interval,
                                  nanoseconds(now) - most_frames_to_catch_up * interval);
    }
    stream->order.payload_bytes += order.growth_bytes;
    if (++stream->sent == order.frames) streams_.erase(stream);
    return {length, order.traffic_class.priority};
}

std::optional<unsigned> Streams::flow_of(const wire::Packet& packet) const {
    const std::uint32_t flow = static_cast<std::uint32_t>(packet.destination_qpn()) - first_qpn_;
    if (packet.opcode() != stream_opcode || flow >= max_flows) return std::nullopt;
    return flow;
}

}  // namespace uroce::tester
