// One port of the tester, with no I/O, thread or clock. Like the engine it takes frames and the
// time, so the same port runs on a NIC, on a cable and in virtual time.
#pragma once

#include <memory>

#include "common/net/frame.hpp"
#include "lab/tester/next_hops.hpp"
#include "lab/tester/storm.hpp"
#include "lab/tester/streams.hpp"
#include "roce_engine/congestion/pause_state.hpp"

namespace uroce::tester {

class Transport;

class TesterPort {
public:
    explicit TesterPort(TesterPortSettings settings);
    TesterPort(const TesterPort&) = delete;
    TesterPort& operator=(const TesterPort&) = delete;
    ~TesterPort();

    // ---- Orders. They take effect at the time of the last handle_timeouts().

    // Forgets all traffic and what was seen. From now on it obeys pauses for `lossless`.
    void clear(unsigned epoch, std::uint8_t lossless);
    void obey_too(std::uint8_t priority) { pause_settings_.lossless |= only_priority(priority); }
    // Tells the switch where this port is, and asks for the next hop of each of `peers`.
    void find_peers(std::vector<unsigned> peers);
    void fix_next_hop(unsigned peer, const MacAddress& mac) { next_hops_.fix(peer, mac); }

    // A stream to a peer that has not been found sends nothing.
    void start(const StreamOrder& order);
    // After each pause begins, streams send this much more before they obey it.
    void answer_pauses_late(std::uint32_t quanta) { late_bytes_ = std::int64_t{quanta} * 64; }
    void record_marks();

    void begin_storm(const StormOrder& order) { storm_.begin(order, now_); }
    void end_storm() { storm_.end(now_); }

    void open(const TransportOrder& order);
    void connect(const Endpoint& remote, unsigned peer);
    void start(const WorkOrder& order);

    // Streams and work, but not a storm.
    void stop_traffic();
    // Everything stops at this time, unless it is put off again.
    void keep_orders_until(Time time) { orders_lapse_ = time; }

    Observation observe();

    // ---- From whoever runs the port

    void note_dropped(std::uint64_t frames) { seen_.port.dropped += frames; }
    void note_late(Time by) { seen_.port.late_by += by; }

    // ---- The packet path, as the engine's

    void handle_frames(std::span<const Frame> frames, Time now);
    void handle_timeouts(Time now);
    std::size_t poll_frames(std::span<Frame> buffers, Time now);
    bool wants_to_transmit() const;
    bool owes_pause() const { return storm_.next_frame() <= now_; }
    Time next_deadline() const;

private:
    void handle_frame(const Frame& frame);
    void handle_pause(const wire::Pause& pause);
    void count_arrival(unsigned flow, const wire::Packet& packet, std::uint32_t length);
    PrioritySet held() const { return late_credit_ > 0 ? 0 : pauses_.paused(); }
    Time next_traffic() const;
    Time line_free_at() const { return Time(static_cast<Time::rep>(line_free_ns_)); }
    void occupy_line(std::uint32_t frame_bytes);
    std::size_t poll_transport(std::span<Frame> buffers);

    const TesterPortSettings settings_;
    Observation seen_;
    NextHops next_hops_{settings_};
    Storm storm_{settings_, seen_.port.storm};
    Streams streams_{settings_, seen_};
    std::unique_ptr<Transport> transport_;

    CongestionSettings pause_settings_;
    PauseState pauses_;
    Counters pause_counters_;
    std::int64_t late_bytes_ = 0;
    std::int64_t late_credit_ = 0;

    Time now_{};
    Time orders_lapse_ = never;
    double line_free_ns_ = 0;
    unsigned epoch_ = 0;
    std::vector<unsigned> sought_peers_;
    bool records_marks_ = false;
};

}  // namespace uroce::tester
