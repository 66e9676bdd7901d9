#include "dpdk_app/roce/fault_injector.hpp"

#include <cassert>

#include "roce_engine/wire/selective.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

// The last frame of an exchange has no next one to wait for.
constexpr Time longest_wait_to_be_overtaken = 1ms;
constexpr std::size_t max_delayed_frames = 8192;

std::optional<wire::Packet> roce_packet_in(const Frame& frame) {
    const auto ethernet = wire::EthernetFrame::parse({frame.data, frame.length});
    wire::Packet packet;
    if (!ethernet || packet.parse(*ethernet) != wire::ParseResult::ok) return std::nullopt;
    return packet;
}

// A CNP's PSN is always 0, a report's is a QP number, and an offer borrows an earlier packet's.
bool has_own_psn(const wire::Packet& packet) {
    return packet.opcode() != wire::cnp_opcode && packet.opcode() != wire::report_opcode &&
           !wire::is_offer(packet);
}

bool is_target(const abi::SetFaults& faults, const Frame& frame) {
    constexpr std::uint32_t any = abi::SetFaults::any;
    if (faults.qpn == any && faults.psn == any) return true;
    const std::optional<wire::Packet> packet = roce_packet_in(frame);
    if (!packet || (faults.qpn != any && packet->destination_qpn() != Qpn{faults.qpn}))
        return false;
    return faults.psn == any || (packet->psn() == Psn(faults.psn) && has_own_psn(*packet));
}

// The ICRC leaves out both the ECN bits and the IPv4 checksum, so it still holds.
void mark_congestion(const Frame& frame, const wire::Packet& packet) {
    std::byte* ip = frame.data + (packet.ip_header().data() - frame.data);
    ip[1] |= std::byte{wire::ecn::congestion_experienced} << (packet.is_ipv6() ? 4 : 0);
    if (packet.is_ipv6()) return;
    std::byte* checksum = ip + 10;
    wire::store<std::uint16_t>(checksum, 0);
    wire::store(checksum, wire::finish_checksum(wire::sum_words(ip, wire::ipv4_bytes)));
}

}  // namespace

// A result may point at every frame that was overtaken in its burst, so each has a slot.
FaultInjector::FaultInjector(FaultPlan& plan, FaultCounters& counters)
    : plan_(plan),
      counters_(counters),
      surplus_(std::size_t{2} * max_burst_frames),
      overtaken_(max_burst_frames + 1),
      delayed_(max_delayed_frames) {
    result_.reserve(max_burst_frames);
}

void FaultInjector::restart(unsigned stream) {
    random_ = Random(plan_.faults.seed + stream);
    delayed_.make_all_due();
}

std::span<const Frame> FaultInjector::apply(std::span<const Frame> frames, Time now) {
    assert(frames.size() <= max_burst_frames && surplus_.empty());
    result_.clear();
    for (std::size_t i = 0; i < frames.size(); ++i) {
        if (frames[i].length == 0) continue;
        const Damage damage = choose_damage(frames[i]);
        if (damage.drop) {
            ++counters_.dropped;
            continue;
        }
        const Frame frame = altered(frames[i], damage, altered_[i]);
        const unsigned copies = damage.duplicate ? 2 : 1;
        counters_.duplicated += copies - 1;
        if (damage.delay) {
            ++counters_.delayed;
            for (unsigned copy = 0; copy < copies; ++copy)
                hold(delayed_, frame, now + Time(plan_.faults.delay_ns));
        } else if (damage.reorder) {
            ++counters_.reordered;
            if (damage.duplicate) pass(frame);
            hold(overtaken_, frame, now + longest_wait_to_be_overtaken);
        } else {
            for (unsigned copy = 0; copy < copies; ++copy) pass(frame);
            if (!overtaken_.empty()) pass(overtaken_.pop());
        }
    }
    return result_;
}

std::span<const Frame> FaultInjector::take_due(Time now) {
    result_.clear();
    for (HeldFrames* queue : {&surplus_, &overtaken_, &delayed_}) {
        while (queue->next_due() <= now && result_.size() < max_burst_frames)
            result_.push_back(queue->pop());
    }
    return result_;
}

FaultInjector::Damage FaultInjector::choose_damage(const Frame& frame) {
    const abi::SetFaults& faults = plan_.faults;
    if (!is_target(faults, frame)) return {};
    Damage damage{.drop = random_.chance(faults.drop),
                  .mark = random_.chance(faults.mark) && roce_packet_in(frame),
                  .corrupt = random_.chance(faults.corrupt),
                  .duplicate = random_.chance(faults.duplicate),
                  .delay = random_.chance(faults.delay),
                  .reorder = random_.chance(faults.reorder) && overtaken_.empty()};
    if (damage == Damage{}) return {};
    const std::uint64_t earlier = plan_.chosen_frames.fetch_add(1, std::memory_order_relaxed);
    return faults.times == 0 || earlier < faults.times ? damage : Damage{};
}

// In a copy, since a multicast that the link hears itself has yet to leave by the port.
Frame FaultInjector::altered(const Frame& frame, const Damage& damage, FrameBuffer& buffer) {
    if (!damage.mark && !damage.corrupt) return frame;
    const Frame copy = copy_of(frame, buffer.data());
    if (const auto packet = damage.mark ? roce_packet_in(copy) : std::nullopt) {
        mark_congestion(copy, *packet);
        ++counters_.marked;
    }
    if (damage.corrupt) {
        const std::uint64_t bit = random_.bits() % (8 * std::uint64_t{copy.length});
        copy.data[bit / 8] ^= std::byte{1} << (bit % 8);
        ++counters_.corrupted;
    }
    return copy;
}

void FaultInjector::hold(HeldFrames& queue, const Frame& frame, Time due) {
    if (!queue.push(frame, due)) ++counters_.overflows;
}

void FaultInjector::pass(const Frame& frame) {
    if (result_.size() < max_burst_frames) return result_.push_back(frame);
    hold(surplus_, frame, Time{});
}

}  // namespace uroce
