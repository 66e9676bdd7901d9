#include "lab/beds/virtual_bed.hpp"

namespace uroce::tester {
namespace {

constexpr Time short_cable_delay{10};

TesterPortSettings settings_with_flaws(const Plan& plan, unsigned index) {
    TesterPortSettings settings = plan.settings_of(index);
    settings.paced_bits_per_second = plan.ports[index].flaws.top_bits_per_second;
    return settings;
}

sim::SwitchSettings short_cable(double bits_per_second) {
    return {.defaults = {.bits_per_second = bits_per_second, .cable_delay = short_cable_delay}};
}

bool is_pause(const Frame& frame) {
    const auto ethernet = wire::EthernetFrame::parse({frame.data, frame.length});
    return ethernet && ethernet->type == wire::ether_type_mac_control;
}

}  // namespace

VirtualBed::Station::Station(const Plan& plan, unsigned index)
    : port(settings_with_flaws(plan, index)),
      flaws_(plan.ports[index].flaws),
      random_(plan.seed * max_ports + index) {}

void VirtualBed::Station::handle_frames(std::span<const Frame> frames, Time now) {
    for (const Frame& frame : frames) {
        if ((flaws_.swallows_received_pauses && is_pause(frame)) || random_.chance(flaws_.drops))
            continue;
        if (random_.chance(flaws_.misses)) {
            port.note_dropped(1);
        } else {
            port.handle_frames({&frame, 1}, now);
        }
    }
}

std::size_t VirtualBed::Station::poll_frames(std::span<Frame> buffers, Time now) {
    const std::size_t count = port.poll_frames(buffers, now);
    for (Frame& frame : buffers.first(count)) {
        if (flaws_.swallows_sent_pauses && is_pause(frame)) frame.length = 0;
    }
    return count;
}

VirtualBed::VirtualBed(const Plan& plan, const sim::SwitchSettings& model)
    : fabric_(model, sim::Topology::star(static_cast<unsigned>(plan.ports.size())), plan.seed) {
    for (unsigned index = 0; index < plan.ports.size(); ++index) {
        fabric_.attach(index, stations_.emplace_back(plan, index));
    }
}

VirtualBed::VirtualBed(const Plan& plan, unsigned a, unsigned b)
    : fabric_(short_cable(plan.setup.rate(a)), sim::Topology::back_to_back(), plan.seed) {
    for (unsigned index = 0; index < plan.ports.size(); ++index)
        stations_.emplace_back(plan, index);
    fabric_.attach(0, stations_[a]);
    fabric_.attach(1, stations_[b]);
}

Snapshot VirtualBed::step(const Orders& orders, Time duration, const Ports& watched) {
    for (const auto& [index, own_orders] : orders) {
        stations_[index].handle_timeouts(fabric_.now());
        for (const Order& order : own_orders) order(stations_[index].port);
    }
    fabric_.run_for(duration);
    Snapshot snapshot;
    for (const unsigned index : watched) {
        stations_[index].handle_timeouts(fabric_.now());
        snapshot.emplace(index, stations_[index].port.observe());
    }
    return snapshot;
}

}  // namespace uroce::tester
