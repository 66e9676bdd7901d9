#include "roce_engine/ethernet/neighbour_table.hpp"

#include <functional>
#include <string_view>
#include <utility>

namespace uroce {
namespace {

constexpr Time retry_interval = std::chrono::milliseconds(60);
constexpr std::uint8_t max_tries = 16;

// The table is a cache in sets of this many entries, so no flood can make it grow.
constexpr std::size_t ways = 8;
constexpr std::uint32_t outbox_frames = 256;

}  // namespace

NeighbourTable::NeighbourTable(const EngineConfig& config)
    : config_(config),
      entries_(std::max<std::size_t>(config.max_neighbours, ways)),
      outbox_(outbox_frames) {}

NeighbourTable::Answer NeighbourTable::resolve(const AddressPair& pair, Time now) {
    const Gid& destination = pair.destination;
    if (is_multicast(destination)) return {Reachability::resolved, multicast_mac(destination)};
    if (config_.index_of(destination)) return {Reachability::resolved, config_.mac};
    if (config_.loopback) return {Reachability::unreachable, {}};
    const AddressPair key = key_for(pair);
    Entry* entry = find(key);
    if (entry == nullptr) {
        if (config_.address_towards(key.destination) == nullptr)
            return {Reachability::unreachable, {}};
        entry = &claim(key, now);
        if (take_answer_from_source(*entry) && !entry->is_stale) return entry->answer;
        ask(*entry, now);
        retry_at_ = std::min(retry_at_, now + retry_interval);
    } else if (entry->answer.reachability == Reachability::unreachable || entry->is_stale) {
        ask_unless_just_asked(*entry, now);
    }
    entry->used_at = now;
    return entry->answer;
}

// The kernel believes an answer for up to a minute, unless it hears a newer one.
void NeighbourTable::doubt(const AddressPair& pair, Time now) {
    Entry* entry = find(key_for(pair));
    if (entry == nullptr || !ask_unless_just_asked(*entry, now)) return;
    const NeighbourSource* source = config_.neighbour_source;
    if (source == nullptr || !source->overhears_answers()) return;
    if (const Gid* own = config_.address_beside(pair.destination))
        send({true, config_.mac, *own, pair.destination});
}

void NeighbourTable::announce() {
    if (config_.loopback) return;
    if (config_.neighbour_source == nullptr) {
        for (const LinkAddress& own : config_.addresses) {
            send({true, config_.mac, own.gid, own.gid});
        }
    }
}

void NeighbourTable::forget_unreachable() {
    for (Entry& entry : entries_) {
        if (entry.answer.reachability == Reachability::unreachable) entry = {};
    }
}

void NeighbourTable::handle_new_config() {
    for (Entry& entry : entries_) {
        if (entry.in_use && !take_answer_from_source(entry) &&
            entry.answer.reachability == Reachability::resolved) {
            entry = {};
        }
    }
    ++generation_;
}

void NeighbourTable::handle(const wire::NeighbourMessage& message, Time now) {
    if (config_.neighbour_source != nullptr) return;
    if (config_.index_of(message.sender) || (message.sender_mac[0] & 1) != 0) return;
    const bool for_us = config_.index_of(message.target).has_value();
    if (for_us && message.is_request) {
        send({false, config_.mac, message.target, message.sender}, message.sender_mac);
    }
    const AddressPair key{.destination = message.sender};
    Entry* entry = find(key);
    if (entry == nullptr && for_us) entry = &claim(key, now);
    if (entry == nullptr) return;
    if (entry->answer.reachability != Reachability::resolved ||
        entry->answer.mac != message.sender_mac) {
        entry->answer = {Reachability::resolved, message.sender_mac};
        ++generation_;
    }
}

void NeighbourTable::handle_timeout(Time now) {
    if (now < retry_at_) return;
    retry_at_ = never;
    for (Entry& entry : entries_) {
        if (!entry.in_use || entry.answer.reachability != Reachability::pending) continue;
        if (++entry.tries == max_tries) {
            entry.answer.reachability = Reachability::unreachable;
            ++generation_;
        } else {
            ask(entry, now);
            retry_at_ = now + retry_interval;
        }
    }
}

std::uint32_t NeighbourTable::poll_frame(std::byte* frame) {
    const Outgoing outgoing = outbox_.front();
    outbox_.pop_front();
    const std::uint32_t length =
        wire::write_neighbour_message(frame, outgoing.message, outgoing.target_mac);
    return wire::insert_vlan_tag(frame, length, config_.vlan);
}

AddressPair NeighbourTable::key_for(const AddressPair& pair) const {
    return {config_.neighbour_source != nullptr ? pair.source : Gid{},
            config_.next_hop(pair.destination)};
}

std::span<NeighbourTable::Entry> NeighbourTable::set_of(const AddressPair& key) {
    const std::string_view bytes(reinterpret_cast<const char*>(&key), sizeof key);
    const std::size_t set = std::hash<std::string_view>{}(bytes) % (entries_.size() / ways);
    return std::span(entries_).subspan(set * ways, ways);
}

NeighbourTable::Entry* NeighbourTable::find(const AddressPair& key) {
    for (Entry& entry : set_of(key)) {
        if (entry.in_use && same(entry.key.destination, key.destination) &&
            same(entry.key.source, key.source))
            return &entry;
    }
    return nullptr;
}

NeighbourTable::Entry& NeighbourTable::claim(const AddressPair& key, Time now) {
    const std::span<Entry> set = set_of(key);
    Entry& oldest = *std::min_element(set.begin(), set.end(), [](const Entry& a, const Entry& b) {
        return std::pair(a.in_use, a.used_at) < std::pair(b.in_use, b.used_at);
    });
    // Whoever waits for the evicted address must ask again.
    if (oldest.in_use && oldest.answer.reachability == Reachability::pending) ++generation_;
    oldest = {.key = key,
              .answer = {Reachability::pending, {}},
              .in_use = true,
              .asked_at = now,
              .used_at = now};
    return oldest;
}

bool NeighbourTable::take_answer_from_source(Entry& entry) const {
    if (config_.neighbour_source == nullptr) return false;
    const std::optional<NextHop> hop = config_.neighbour_source->find(entry.key);
    if (!hop) return false;
    entry.answer = {Reachability::resolved, hop->mac};
    // The next use must ask, however lately the last one did.
    if (!std::exchange(entry.is_stale, hop->is_stale) && hop->is_stale)
        entry.asked_at -= retry_interval;
    return true;
}

void NeighbourTable::ask(Entry& entry, Time now) {
    entry.asked_at = now;
    if (config_.neighbour_source != nullptr) {
        config_.neighbour_source->ask(entry.key);
    } else if (const Gid* own = config_.address_towards(entry.key.destination)) {
        send({true, config_.mac, *own, entry.key.destination});
    }
}

bool NeighbourTable::ask_unless_just_asked(Entry& entry, Time now) {
    if (now - entry.asked_at < retry_interval) return false;
    ask(entry, now);
    return true;
}

// A message that finds no room is as good as lost on the wire: it will be asked for again.
void NeighbourTable::send(const wire::NeighbourMessage& message, const MacAddress& target_mac) {
    if (!outbox_.full()) outbox_.push_back({message, target_mac});
}

}  // namespace uroce
