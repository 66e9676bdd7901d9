#include "sim/network.hpp"

#include <cmath>

namespace uroce::sim {
namespace {

// A poll costs time even if it yields nothing, so the clock always moves.
constexpr Time poll_time{50};

}  // namespace

Network::Network(std::uint64_t seed)
    : random_(seed), buffers_(max_burst_frames * wire::max_frame_bytes) {}

void Network::attach(Engine& engine) {
    ports_.push_back({&engine, now_, now_, {}});
}

void Network::detach(const Engine& engine) {
    std::erase_if(ports_, [&](const Port& port) { return port.engine == &engine; });
}

bool Network::step(Time deadline) {
    Time next = never;
    for (const Port& port : ports_) next = std::min(next, next_event(port));
    now_ = std::max(now_, std::min(next, deadline));
    if (next > deadline) return false;

    for (Port& port : ports_) {
        receive(port);
        port.engine->handle_timeouts(now_);
        if (port.free_at <= now_ && port.engine->wants_to_transmit()) transmit(port);
    }
    return true;
}

void Network::run_for(Time duration) {
    const Time deadline = now_ + duration;
    while (step(deadline)) {
    }
}

bool Network::run_until(const std::function<bool()>& done, Time patience) {
    const Time deadline = now_ + patience;
    while (!done()) {
        if (!step(deadline)) return false;
    }
    return true;
}

Time Network::next_event(const Port& port) const {
    return std::min({port.engine->next_deadline(),
                     port.engine->wants_to_transmit() ? port.free_at : never,
                     port.arriving.empty() ? never : port.arriving.begin()->first});
}

void Network::receive(Port& port) {
    std::array<Frame, max_burst_frames> frames;
    std::size_t count = 0;
    auto end = port.arriving.begin();
    for (; end != port.arriving.end() && end->first <= now_ && count != frames.size(); ++end) {
        frames[count++] = {end->second.data(), static_cast<std::uint32_t>(end->second.size())};
    }
    if (count != 0) port.engine->handle_frames({frames.data(), count}, now_);
    port.arriving.erase(port.arriving.begin(), end);
}

// The frames of a burst arrive together, as they do for a receiver that polls.
void Network::transmit(Port& port) {
    const bool refuses = random_.chance(impairments.refuse);
    std::array<Frame, max_burst_frames> frames;
    const std::size_t offered = refuses ? random_.below(4) : frames.size();
    for (std::size_t i = 0; i != offered; ++i) {
        frames[i] = {&buffers_[i * wire::max_frame_bytes], 0};
    }
    const std::span<Frame> burst(frames.data(),
                                 port.engine->poll_frames({frames.data(), offered}, now_));
    std::uint64_t bits = 0;
    for (const Frame& frame : burst) bits += 8 * frame.length;
    port.free_at = now_ + poll_time + Time(bits / gigabits_per_second);

    for (const Frame& frame : burst) {
        Bytes bytes(frame.data, frame.data + frame.length);
        if (!bytes.empty() && (!filter || filter(*port.engine, bytes))) forward(port, bytes);
    }
    if (refuses) port.free_at += random_.up_to(impairments.max_lateness);
}

void Network::forward(const Port& from, const Bytes& frame) {
    const std::optional<wire::EthernetFrame> ethernet = wire::EthernetFrame::parse(frame);
    for (Port& to : ports_) {
        const EngineConfig& config = to.engine->config();
        const bool joined = (config.loopback || from.engine->config().loopback) == (&to == &from);
        if (!joined || !ethernet || !ethernet->is_for(config.mac)) continue;
        if (bottleneck && !squeeze_through(to, frame.size())) continue;
        to.last_arrival =
            std::max({to.last_arrival, from.free_at + delay, to.bottleneck_free_at + delay});
        carry(to, frame);
    }
}

bool Network::squeeze_through(Port& to, std::size_t frame_bytes) {
    const auto time_for = [this](std::size_t bytes) {
        return Time(std::llround(8e9 * static_cast<double>(bytes) / bottleneck->bits_per_second));
    };
    const Time through_at = std::max(to.bottleneck_free_at, now_) + time_for(frame_bytes);
    if (through_at - now_ > time_for(bottleneck->queue_bytes)) return false;
    to.bottleneck_free_at = through_at;
    return true;
}

void Network::carry(Port& to, Bytes frame) {
    const auto late = [&] { return to.last_arrival + random_.up_to(impairments.max_lateness); };
    if (random_.chance(impairments.drop)) return;
    if (random_.chance(impairments.duplicate)) {
        to.arriving.emplace(random_.chance(0.5) ? late() : to.last_arrival, frame);
    }
    // A real port's FCS protects ARP, which has no check of its own.
    if (random_.chance(impairments.corrupt) &&
        wire::EthernetFrame::parse(frame)->type != wire::ether_type_arp) {
        const std::uint32_t bit = random_.below(8 * frame.size());
        frame[bit / 8] ^= std::byte{1} << bit % 8;
    }
    Time arrival = random_.chance(impairments.reorder) ? late() : to.last_arrival;
    if (random_.chance(impairments.straggle)) arrival += random_.up_to(impairments.max_straggle);
    to.arriving.emplace(arrival, std::move(frame));
}

}  // namespace uroce::sim
