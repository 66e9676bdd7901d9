// A fabric's events.
#include "sim/fabric/fabric.hpp"

namespace uroce::sim {
namespace {

// A poll that yields nothing costs this, so that the clock always moves.
constexpr Time empty_poll_time{1};

}  // namespace

void Fabric::run_for(Time duration) {
    const Time deadline = now_ + duration;
    for (unsigned host = 0; host < topology_.hosts; ++host) follow_up(host);
    while (!events_.empty() && events_.top().at <= deadline) {
        const Event event = events_.top();
        events_.pop();
        now_ = event.at;
        switch (event.kind) {
            case Event::Kind::arrival:
                handle_arrival(event.subject);
                break;
            case Event::Kind::timer:
                handle_timer(event.subject);
                break;
            case Event::Kind::transmit:
                handle_free_wire(event.subject);
                break;
        }
    }
    now_ = std::max(now_, deadline);
}

void Fabric::set_up(unsigned host, bool up) {
    for (End* end : {&ends_.at(host), &ends_[ends_[host].peer]}) {
        end->up = up;
        if (!up) end->arriving.clear();
        if (Switch* model = nodes_[end->node].model) model->set_up(end->port, up, now_);
        follow_up(end->node);
    }
}

void Fabric::hold(unsigned host, bool held) {
    const unsigned end = ends_.at(host).peer;
    if (std::exchange(ends_[end].held, held) && !held) offer_wire(end, now_);
}

void Fabric::schedule(Time at, Event::Kind kind, unsigned subject) {
    events_.push({at, kind, ++last_serial_, subject});
}

// After any call into a node. A timer that has moved to later is left to fire in vain.
void Fabric::follow_up(unsigned node) {
    Node& subject = nodes_[node];
    Time deadline = never;
    if (subject.model != nullptr) {
        while (const auto port = subject.model->poll_woken_port()) {
            offer_wire(subject.first_end + *port, now_);
        }
        deadline = subject.model->next_deadline();
    } else if (subject.station != nullptr) {
        offer_wire(subject.first_end, now_);
        deadline = subject.station->next_deadline();
    }
    deadline = std::max(deadline, now_ + empty_poll_time);
    if (deadline >= subject.timers.back()) return;
    subject.timers.push_back(deadline);
    schedule(deadline, Event::Kind::timer, node);
}

void Fabric::offer_wire(unsigned end, Time earliest) {
    End& own = ends_[end];
    if (own.transmit_due || own.held || !wants_to_transmit(own)) return;
    own.transmit_due = true;
    schedule(std::max(earliest, own.serializer.free_at()), Event::Kind::transmit, end);
}

bool Fabric::wants_to_transmit(const End& end) const {
    const Node& node = nodes_[end.node];
    if (node.model != nullptr) return node.model->wants_to_transmit(end.port);
    return node.station != nullptr && node.station->wants_to_transmit();
}

// Only the first frame on a cable has an event.
void Fabric::handle_arrival(unsigned end) {
    End& own = ends_[end];
    if (own.arriving.empty() || own.arriving.front().first > now_) return;  // the cable was pulled
    Bytes bytes = std::move(own.arriving.front().second);
    own.arriving.pop_front();
    if (!own.arriving.empty()) schedule(own.arriving.front().first, Event::Kind::arrival, end);

    const Node& node = nodes_[own.node];
    if (node.model != nullptr) {
        node.model->handle_frame(own.port, std::move(bytes), now_);
    } else if (node.station != nullptr) {
        const Frame frame{bytes.data(), static_cast<std::uint32_t>(bytes.size())};
        node.station->handle_frames({&frame, 1}, now_);
    }
    follow_up(own.node);
}

void Fabric::handle_timer(unsigned node) {
    Node& subject = nodes_[node];
    subject.timers.pop_back();
    if (subject.model != nullptr) {
        subject.model->handle_timeouts(now_);
    } else if (subject.station->next_deadline() <= now_) {
        subject.station->handle_timeouts(now_);
    }
    follow_up(node);
}

void Fabric::handle_free_wire(unsigned end) {
    End& own = ends_[end];
    own.transmit_due = false;
    if (own.held || !wants_to_transmit(own)) return;
    Switch* model = nodes_[own.node].model;
    Bytes frame = model != nullptr ? model->poll_frame(own.port, now_) : poll_host(own.node);
    if (frame.empty()) {
        offer_wire(end, now_ + empty_poll_time);
        return follow_up(own.node);
    }

    const Time arrival = own.serializer.send(frame.size(), now_) + own.delay;
    if (own.up && (model != nullptr || !filter || filter(own.node, frame))) {
        auto& cable = ends_[own.peer].arriving;
        if (cable.empty()) schedule(arrival, Event::Kind::arrival, own.peer);
        cable.emplace_back(arrival, std::move(frame));
    }
    offer_wire(end, now_);
    follow_up(own.node);
}

Bytes Fabric::poll_host(unsigned host) {
    Node& node = nodes_[host];
    Frame frame{buffer_.data(), 0};
    if (node.station->poll_frames({&frame, 1}, now_) == 0) return {};
    if (topology_.spines != 0 && frame.length >= wire::ethernet_bytes) {
        const auto source = wire::load<MacAddress>(frame.data + sizeof(MacAddress));
        if (std::exchange(node.last_source, source) != source) advertise(host, source);
    }
    return {frame.data, frame.data + frame.length};
}

}  // namespace uroce::sim
