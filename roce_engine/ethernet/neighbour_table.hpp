// Finds the Ethernet address of the next hop to an IP address, and answers for our own.
#pragma once

#include <vector>

#include "common/base/fixed_queue.hpp"
#include "roce_engine/config.hpp"
#include "roce_engine/wire/neighbour_message.hpp"

namespace uroce {

class NeighbourTable {
public:
    struct Answer {
        Reachability reachability;
        MacAddress mac;
    };

    explicit NeighbourTable(const EngineConfig& config);

    // Starts asking if need be. An unreachable address is asked for again while it is in use.
    // The source matters only to a neighbour source.
    Answer resolve(const AddressPair& pair, Time now);

    // Asks again, though there may be an answer.
    void doubt(const AddressPair& pair, Time now);

    // Tells the network our addresses, as when the port comes up.
    void announce();
    // Silence on a port that was down says nothing about who is there now.
    void forget_unreachable();

    // The addresses have changed, or the neighbour source's answers have.
    void handle_new_config();

    void handle(const wire::NeighbourMessage& message, Time now);
    void handle_timeout(Time now);
    Time next_deadline() const { return retry_at_; }

    // Changes whenever an earlier answer may no longer hold.
    std::uint32_t generation() const { return generation_; }

    bool has_frame() const { return !outbox_.empty(); }
    std::uint32_t poll_frame(std::byte* frame);

private:
    struct Entry {
        AddressPair key{};
        Answer answer{};
        bool in_use = false;
        bool is_stale = false;
        std::uint8_t tries = 0;
        Time asked_at{};
        Time used_at{};
    };
    struct Outgoing {
        wire::NeighbourMessage message;
        MacAddress target_mac;
    };

    AddressPair key_for(const AddressPair& pair) const;
    std::span<Entry> set_of(const AddressPair& key);
    Entry* find(const AddressPair& key);
    Entry& claim(const AddressPair& key, Time now);
    bool take_answer_from_source(Entry& entry) const;
    void ask(Entry& entry, Time now);
    bool ask_unless_just_asked(Entry& entry, Time now);
    void send(const wire::NeighbourMessage& message, const MacAddress& target_mac = {});

    const EngineConfig& config_;
    std::vector<Entry> entries_;
    FixedQueue<Outgoing> outbox_;
    Time retry_at_ = never;
    std::uint32_t generation_ = 1;
};

}  // namespace uroce
