// Forwarding, queues, scheduling and marking.
#include "sim/switch/switch.hpp"

#include <bit>

namespace uroce::sim {
namespace {

// Frames for further addresses are flooded.
constexpr std::size_t max_addresses = 65536;

// What a weight of 1 may send in a round.
constexpr std::int64_t quantum_bytes = 1024;

std::uint64_t key_of(const MacAddress& address) {
    std::uint64_t key = 0;
    std::memcpy(&key, address.data(), address.size());
    return key;
}

// 01:80:c2:00:00:0x, as of LLDP and LACP, which no bridge passes on.
bool is_for_this_link_only(const MacAddress& address) {
    return (key_of(address) & 0xf0ff'ffff'ffff) == 0xc28001;
}

}  // namespace

Switch::Switch(SwitchSettings settings, std::uint64_t seed, unsigned uplinks)
    : settings_(std::move(settings)),
      first_uplink_(static_cast<unsigned>(settings_.ports.size()) - uplinks),
      random_(seed),
      hash_seed_(random_.bits()) {
    ports_.reserve(settings_.ports.size());
    for (const PortSettings& port : settings_.ports) ports_.push_back({port, port_count()});
}

void Switch::handle_frame(unsigned port, Bytes frame, Time now) {
    Port& from = ports_[port];
    if (!from.up) return;
    const auto ethernet = wire::EthernetFrame::parse(frame);
    if (!ethernet) {
        ++from.counters.rx_malformed;
        return;
    }
    if (ethernet->type == wire::ether_type_mac_control) {
        if (const auto pause = wire::parse_pause(*ethernet)) return handle_pause(from, *pause, now);
        ++from.counters.rx_malformed;
        return;
    }

    const unsigned priority = priority_of(*ethernet, from.settings);
    PriorityCounters& counters = from.counters.priorities[priority];
    ++counters.rx_frames;
    counters.rx_bytes += frame.size();
    if (ethernet->payload.size() > from.settings.mtu) {
        ++counters.drop_mtu;
        return;
    }
    if (const auto traffic_class = traffic_class_of(*ethernet)) {
        if (const auto dscp = from.settings.rewritten_dscp[*traffic_class >> 2]) {
            set_traffic_class(
                frame, static_cast<std::uint8_t>(*dscp << 2 | (*traffic_class & wire::ecn::mask)));
        }
    }
    learn(wire::load<MacAddress>(&frame[sizeof(MacAddress)]), port);
    forward(from, priority, std::move(frame), *ethernet);
}

void Switch::learn(const MacAddress& address, unsigned port) {
    const bool has_room =
        port_of_address_.size() < max_addresses || port_of_address_.contains(key_of(address));
    if ((address[0] & 1) == 0 && has_room) port_of_address_[key_of(address)] = port;
}

void Switch::forward(Port& from, unsigned priority, Bytes frame,
                     const wire::EthernetFrame& ethernet) {
    const auto destination = wire::load<MacAddress>(frame.data());
    const auto known = port_of_address_.find(key_of(destination));
    Port* uplink = is_uplink(from.index) ? nullptr : choose_uplink(ethernet);
    const auto send = [&](Port& to, Bytes bytes) {
        if (ethernet.payload.size() <= to.settings.mtu) {
            return enqueue(from, to, priority, std::move(bytes));
        }
        ++to.counters.priorities[priority].drop_mtu;
    };

    if (known != port_of_address_.end()) {
        Port* to = is_uplink(known->second) ? uplink : &ports_[known->second];
        if (to != nullptr && to != &from) return send(*to, std::move(frame));
    } else if (!is_for_this_link_only(destination)) {
        ++from.counters.rx_flooded;
        for (Port& to : ports_) {
            if (to.up && &to != &from && (!is_uplink(to.index) || &to == uplink)) send(to, frame);
        }
        return;
    }
    ++from.counters.rx_filtered;
}

Switch::Port* Switch::choose_uplink(const wire::EthernetFrame& frame) {
    const unsigned count = port_count() - first_uplink_;
    const std::uint64_t hash = count > 1 ? flow_hash(frame, hash_seed_) >> 32 : 0;
    for (unsigned tried = 0; tried < count; ++tried) {
        Port& port = ports_[first_uplink_ + (hash + tried) % count];
        if (port.up) return &port;
    }
    return nullptr;
}

void Switch::enqueue(Port& from, Port& to, unsigned priority, Bytes frame) {
    PriorityCounters& counters = to.counters.priorities[priority];
    if (contains(to.stormed, priority) && to.settings.watchdog.drops) {
        ++counters.drop_watchdog;
        return;
    }
    Queued entry{std::move(frame), &from, {}};
    if (!admit(entry, to, priority)) return;
    if (!to.settings.ecn.marks_at_dequeue) mark(to, priority, entry.frame);

    Queue& queue = to.queues[priority];
    queue.bytes += entry.frame.size();
    queue.frames.push_back(std::move(entry));
    counters.peak_queue_bytes = std::max(counters.peak_queue_bytes, queue.bytes);
    to.backlogged |= only_priority(priority);
    wake(to);
}

Bytes Switch::dequeue(Port& port, unsigned priority) {
    Queue& queue = port.queues[priority];
    Queued entry = std::move(queue.frames.front());
    queue.frames.pop_front();
    queue.bytes -= entry.frame.size();
    if (queue.frames.empty()) {
        port.backlogged &= all_but(priority);
        queue.deficit = 0;
    }
    release(entry);
    return std::move(entry.frame);
}

void Switch::flush(Port& port, unsigned priority, std::uint64_t PriorityCounters::*counter) {
    for (; contains(port.backlogged, priority); dequeue(port, priority)) {
        ++(port.counters.priorities[priority].*counter);
    }
}

bool Switch::wants_to_transmit(unsigned port) const {
    return ports_[port].pauses_due != 0 || ports_[port].sendable() != 0;
}

Bytes Switch::poll_frame(unsigned port, Time now) {
    Port& to = ports_[port];
    if (to.pauses_due != 0) return make_pause(to, now);
    const unsigned priority = schedule(to);
    Bytes frame = dequeue(to, priority);
    if (to.settings.ecn.marks_at_dequeue) mark(to, priority, frame);
    ++to.counters.priorities[priority].tx_frames;
    to.counters.priorities[priority].tx_bytes += frame.size();
    return frame;
}

// Deficit round robin, below the strict priorities.
unsigned Switch::schedule(Port& port) {
    const PrioritySet sendable = port.sendable();
    if (const unsigned strict = sendable & port.settings.strict) {
        return static_cast<unsigned>(std::bit_width(strict)) - 1;
    }
    if (std::has_single_bit(sendable)) return static_cast<unsigned>(std::countr_zero(sendable));
    while (!contains(sendable, port.turn) || port.queues[port.turn].deficit <= 0) {
        port.turn = (port.turn + 1) % priority_count;
        if (!contains(sendable, port.turn)) continue;
        std::int64_t& deficit = port.queues[port.turn].deficit;
        deficit =
            std::min<std::int64_t>(deficit, 0) + quantum_bytes * port.settings.weights[port.turn];
    }
    Queue& queue = port.queues[port.turn];
    queue.deficit -=
        wire::bytes_on_wire(static_cast<std::uint32_t>(queue.frames.front().frame.size()));
    return port.turn;
}

// The frame is not in its queue, either not yet or no longer.
void Switch::mark(Port& port, unsigned priority, Bytes& frame) {
    const EcnSettings& ecn = port.settings.ecn;
    const double probability = ecn.probability(port.queues[priority].bytes);
    if (!contains(ecn.priorities, priority) || probability == 0) return;
    const auto ethernet = wire::EthernetFrame::parse(frame);
    const std::uint8_t traffic_class = ethernet ? traffic_class_of(*ethernet).value_or(0) : 0;
    const std::uint8_t state = traffic_class & wire::ecn::mask;
    if (state == wire::ecn::not_capable || state == wire::ecn::congestion_experienced) return;
    if (!random_.chance(probability)) return;
    set_traffic_class(frame, traffic_class | wire::ecn::congestion_experienced);
    ++port.counters.priorities[priority].ecn_marked;
}

void Switch::wake(Port& port) {
    if (!std::exchange(port.woken, true)) woken_.push_back(port.index);
}

std::optional<unsigned> Switch::poll_woken_port() {
    if (woken_.empty()) return std::nullopt;
    const unsigned port = woken_.front();
    woken_.pop_front();
    ports_[port].woken = false;
    return port;
}

void Switch::set_up(unsigned port, bool up, Time now) {
    Port& changed = ports_[port];
    if (std::exchange(changed.up, up) == up || up) return;
    if (!is_uplink(port)) {
        std::erase_if(port_of_address_, [&](const auto& entry) { return entry.second == port; });
    }
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        flush(changed, priority, &PriorityCounters::drop_port_down);
        end_pause(changed, priority, now);
        changed.accounts[priority].pausing = false;
        changed.accounts[priority].refresh_at = never;
    }
    changed.stormed = changed.pauses_due = 0;
}

}  // namespace uroce::sim
