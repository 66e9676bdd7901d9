#include "lab/tester/tester_port.hpp"

#include "lab/tester/transport.hpp"

namespace uroce::tester {

TesterPort::TesterPort(TesterPortSettings settings) : settings_(std::move(settings)) {
    pause_settings_.link_bits_per_second = settings_.link_bits_per_second;
}

TesterPort::~TesterPort() = default;

void TesterPort::clear(unsigned epoch, std::uint8_t lossless) {
    end_storm();
    transport_.reset();
    streams_.clear(epoch);
    seen_ = {};
    epoch_ = epoch;
    pause_settings_.lossless = only_priority(lossless);
    pauses_ = {};
    pause_counters_ = {};
    late_bytes_ = late_credit_ = 0;
    records_marks_ = false;
}

void TesterPort::find_peers(std::vector<unsigned> peers) {
    sought_peers_ = std::move(peers);
    next_hops_.table().announce();
    for (const unsigned peer : sought_peers_) next_hops_.look_up(peer, now_);
}

void TesterPort::start(const StreamOrder& order) {
    if (const auto mac = next_hops_.look_up(order.peer, now_)) streams_.start(order, *mac, now_);
}

void TesterPort::record_marks() {
    records_marks_ = true;
    seen_.marks.clear();
}

void TesterPort::open(const TransportOrder& order) {
    transport_ = std::make_unique<Transport>(settings_, next_hops_, order, epoch_, seen_);
}

void TesterPort::connect(const Endpoint& remote, unsigned peer) {
    next_hops_.keep(peer, now_);
    transport_->connect(remote, settings_.peers[peer], now_);
}

void TesterPort::start(const WorkOrder& order) {
    transport_->start(order, now_);
}

void TesterPort::stop_traffic() {
    streams_.stop();
    if (transport_) transport_->stop();
}

Observation TesterPort::observe() {
    streams_.resume(pauses_.handle_timeout(now_, &pause_counters_), now_);
    Observation seen = seen_;
    seen.port.now = now_;
    seen.port.mac = settings_.mac;
    seen.port.held = held();
    for (const Counters::Priority& priority : pause_counters_.priorities) {
        seen.port.paused_for += std::chrono::microseconds(priority.rx_pause_duration);
    }
    if (storm_.is_raging() && seen.port.storm.frames != 0) {
        seen.port.storm.longest_gap = std::max(seen.port.storm.longest_gap, storm_.gap_at(now_));
    }
    if (transport_) seen.engine = transport_->counters();
    seen.port.knows_peers = std::ranges::all_of(sought_peers_, [this](unsigned peer) {
        return next_hops_.look_up(peer, now_).has_value();
    });
    return seen;
}

void TesterPort::handle_frames(std::span<const Frame> frames, Time now) {
    now_ = now;
    for (const Frame& frame : frames) handle_frame(frame);
    if (transport_) transport_->handle_frames(frames, now);
}

void TesterPort::handle_frame(const Frame& frame) {
    const auto ethernet = wire::EthernetFrame::parse({frame.data, frame.length});
    if (!ethernet || !ethernet->is_for(settings_.mac) || !ethernet->is_on(settings_.vlan)) return;
    wire::Packet packet;
    if (packet.parse(*ethernet) == wire::ParseResult::ok) {
        if (const auto flow = streams_.flow_of(packet)) {
            if (!packet.icrc_holds()) return;
            count_arrival(*flow, packet, frame.length);
            if (records_marks_ && seen_.marks.size() < max_marks) {
                seen_.marks.push_back(packet.congestion_experienced() ? 1 : 0);
            }
        } else if (const auto own = transport_ ? transport_->inspect(packet, now_) : std::nullopt) {
            count_arrival(*own, packet, frame.length);
        }
    } else if (const auto pause = wire::parse_pause(*ethernet)) {
        handle_pause(*pause);
    } else if (const auto message = wire::parse_neighbour_message(*ethernet)) {
        next_hops_.table().handle(*message, now_);
    }
}

void TesterPort::count_arrival(unsigned flow, const wire::Packet& packet, std::uint32_t length) {
    FlowCounts& counts = seen_.counts_of(flow);
    counts.last_place = ++seen_.port.received;
    if (counts.received++ == 0) {
        counts.first_psn = packet.psn().value();
        counts.first_place = counts.last_place;
        counts.first_arrival = now_;
    } else if (now_ - counts.last_arrival > counts.longest_silence) {
        counts.longest_silence = now_ - counts.last_arrival;
        counts.silence_ended = now_;
    }
    counts.received_bytes += wire::bytes_on_wire(length);
    if (packet.congestion_experienced()) ++counts.marked;
    counts.traffic_class = packet.traffic_class();
    counts.last_arrival = now_;
    if (storm_.is_raging() && seen_.port.storm.frames != 0) {
        seen_.port.storm.bytes_received_since += wire::bytes_on_wire(length);
    }
}

void TesterPort::handle_pause(const wire::Pause& pause) {
    if (pause.global && pause.quanta[0] != 0) ++seen_.port.global_pauses;
    for (unsigned priority = 0; !pause.global && priority < priority_count; ++priority) {
        if (contains(pause.priorities, priority) && pause.quanta[priority] != 0) {
            ++seen_.port.pauses[priority];
        }
    }
    if (pauses_.paused() == 0) late_credit_ = late_bytes_;
    streams_.resume(pauses_.handle(pause_settings_, pause, now_, &pause_counters_), now_);
}

void TesterPort::handle_timeouts(Time now) {
    now_ = now;
    if (now >= orders_lapse_) {
        orders_lapse_ = never;
        seen_.port.orders_lapsed |=
            storm_.is_raging() || streams_.is_running() || (transport_ && transport_->is_running());
        stop_traffic();
        end_storm();
    }
    if (now >= pauses_.next_deadline()) {
        streams_.resume(pauses_.handle_timeout(now, &pause_counters_), now);
    }
    next_hops_.table().handle_timeout(now);
    if (transport_) transport_->handle_timeouts(now);
}

void TesterPort::occupy_line(std::uint32_t frame_bytes) {
    if (settings_.paced_bits_per_second == 0) return;
    line_free_ns_ =
        std::max(line_free_ns_, static_cast<double>((now_ - settings_.slack).count())) +
        nanoseconds_for(wire::bytes_on_wire(frame_bytes), settings_.paced_bits_per_second);
}

// Pause frames go first, and wait for nothing.
std::size_t TesterPort::poll_frames(std::span<Frame> buffers, Time now) {
    now_ = now;
    std::size_t count = 0;
    if (!buffers.empty() && storm_.next_frame() <= now) {
        buffers[count].length = storm_.write_frame(buffers[count].data, now);
        ++count;
    }
    for (; count != buffers.size() && next_hops_.table().has_frame(); ++count) {
        buffers[count].length = next_hops_.table().poll_frame(buffers[count].data);
    }
    count += poll_transport(buffers.subspan(count));
    for (; count != buffers.size() && line_free_at() <= now && streams_.next_frame(held()) <= now;
         ++count) {
        const auto [length, priority] = streams_.write_frame(buffers[count].data, held(), now);
        buffers[count].length = length;
        occupy_line(length);
        if (pauses_.holds(priority)) late_credit_ -= wire::bytes_on_wire(length);
    }
    return count;
}

std::size_t TesterPort::poll_transport(std::span<Frame> buffers) {
    std::size_t count = 0;
    while (count != buffers.size() && line_free_at() <= now_ && transport_ &&
           transport_->wants_to_transmit()) {
        std::size_t offered = buffers.size() - count;
        if (settings_.paced_bits_per_second != 0) {
            const Time spare = std::min(now_ - line_free_at(), settings_.slack);
            offered = std::min<std::size_t>(
                offered,
                1 + spare / time_for(wire::max_frame_bytes, settings_.paced_bits_per_second));
        }
        const std::size_t taken = transport_->poll_frames(buffers.subspan(count, offered), now_);
        if (taken == 0) break;
        for (const Frame& frame : buffers.subspan(count, taken)) occupy_line(frame.length);
        count += taken;
    }
    return count;
}

Time TesterPort::next_traffic() const {
    const bool engine_is_ready = transport_ && transport_->wants_to_transmit();
    return std::max(line_free_at(), engine_is_ready ? now_ : streams_.next_frame(held()));
}

bool TesterPort::wants_to_transmit() const {
    return std::min(storm_.next_frame(), next_traffic()) <= now_ || next_hops_.table().has_frame();
}

// What is due already shows in wants_to_transmit(), and may have to wait for the link.
Time TesterPort::next_deadline() const {
    const auto if_ahead = [this](Time time) { return time > now_ ? time : never; };
    return std::min({if_ahead(storm_.next_frame()), if_ahead(next_traffic()), orders_lapse_,
                     pauses_.next_deadline(), next_hops_.table().next_deadline(),
                     transport_ ? transport_->next_deadline() : never});
}

}  // namespace uroce::tester
