// The packets of one stream that have been sent, and are not known to have arrived.
#pragma once

#include <deque>
#include <vector>

#include "common/base/time.hpp"
#include "roce_engine/wire/selective.hpp"

namespace uroce {

// Packets with consecutive PSNs. Each is stamped a nanosecond after the one before, so a stamp says
// both when a packet left and in what order.
struct Flight {
    Psn end() const { return first + packets; }
    Time last_stamp() const { return stamp + Time(packets - 1); }
    bool has(Psn psn) const { return psn.since(first) < packets; }
    Flight part(std::uint32_t from, std::uint32_t to) const {
        return {first + from, to - from, stamp + Time(from)};
    }

    Psn first;
    std::uint32_t packets;
    Time stamp;
};

// What a report has brought to light.
struct Arrived {
    std::uint32_t packets = 0;
    Time newest{};  // of those that were sent only once, since the others could be either copy
};

class Flights {
public:
    std::uint32_t in_flight() const { return originals_.packets + repairs_.packets; }
    // Only those that the peer has room to report.
    std::uint32_t repairs_in_flight() const;
    // The earliest packets that must be sent again, or null.
    const Flight* next_repair() const { return lost_.empty() ? nullptr : &lost_.front(); }

    void add_original(const Flight& flight) { originals_.add(flight); }
    // For the front of next_repair().
    void add_repair(const Flight& flight);
    // These are to be sent again, though the path has not lost them.
    void send_again(Psn first, std::uint32_t packets);
    bool is_in_flight(Psn psn) const;
    bool was_lost_lately(Psn psn) const;
    void forget_before(Psn end);

    Arrived handle_receipt(const wire::Receipt& receipt);
    // The peer made this receipt after it had the packet or query with that stamp.
    void note_overtaken(const wire::Receipt& receipt, Time stamp);
    // The stamp of the oldest packet that has been overtaken, or `never`.
    Time oldest_suspect() const;
    // Takes the oldest such packets to be lost, and returns them. There must be some.
    Flight lose_oldest_suspects();

private:
    static constexpr std::size_t remembered_losses = 128;

    // In the order of sending.
    struct Log {
        void add(const Flight& flight) {
            packets += flight.packets;
            if (!flights.empty() && flights.back().end() == flight.first &&
                flights.back().last_stamp() + Time{1} == flight.stamp) {
                flights.back().packets += flight.packets;
            } else {
                flights.push_back(flight);
            }
        }

        std::deque<Flight> flights;
        std::uint32_t packets = 0;
    };

    class Cover;

    bool is_described(const Flight& flight) const {
        return !described_end_ || flight.first.before(*described_end_);
    }
    bool is_suspect(const Flight& flight) const;
    void add_lost(const Flight& flight);
    Arrived remove(const Cover& cover);

    Log originals_;
    Log repairs_;
    std::deque<Flight> lost_;  // in PSN order
    std::vector<Flight> latest_losses_;
    Time overtaken_before_{};
    std::optional<Psn> described_end_;  // of a partial receipt, which says nothing of the rest
};

}  // namespace uroce
