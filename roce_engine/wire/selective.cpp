#include "roce_engine/wire/selective.hpp"

#include <cassert>

namespace uroce::wire {
namespace {

constexpr std::size_t echo_at = 8, span_at = 16, sent_generation_at = 20,
                      accepted_generation_at = 24, requests_at = 28, responses_at = 40;
// Within a receipt.
constexpr std::size_t duplicate_at = 4, range_count_at = 8;
constexpr std::uint32_t present_bit = 1U << 31, partial_bit = 1U << 30, refused_bit = 1U << 29;

// Takes the receipt's ranges from the front of `ranges`.
bool parse_receipt(Receipt& receipt, const std::byte* at, std::span<const std::byte>& ranges) {
    const auto word = load_be<std::uint32_t>(at);
    receipt.is_present = (word & present_bit) != 0;
    receipt.is_partial = (word & partial_bit) != 0;
    receipt.refused_next = (word & refused_bit) != 0;
    receipt.next = Psn(word);
    const auto duplicate = load_be<std::uint32_t>(at + duplicate_at);
    receipt.duplicate.reset();
    if ((duplicate & present_bit) != 0) receipt.duplicate = Psn(duplicate);

    const auto count = load_be<std::uint32_t>(at + range_count_at);
    if (count > ranges.size() / Report::range_bytes) return false;
    receipt.held.resize(count);
    std::uint32_t reached = 0;
    for (Receipt::Range& range : receipt.held) {
        range = {load_be<std::uint32_t>(ranges.data()), load_be<std::uint32_t>(&ranges[4])};
        if (range.begin <= reached || range.end <= range.begin || range.end >= Psn::half_range)
            return false;
        reached = range.end;
        ranges = ranges.subspan(Report::range_bytes);
    }
    return true;
}

// Returns the end of its ranges.
std::byte* write_receipt(const Receipt& receipt, std::byte* at, std::byte* ranges) {
    store_be(at, (receipt.is_present ? present_bit : 0) | (receipt.is_partial ? partial_bit : 0) |
                     (receipt.refused_next ? refused_bit : 0) | receipt.next.value());
    store_be(at + duplicate_at, receipt.duplicate ? present_bit | receipt.duplicate->value() : 0);
    store_be(at + range_count_at, static_cast<std::uint32_t>(receipt.held.size()));
    for (const Receipt::Range& range : receipt.held) {
        store_be(ranges, range.begin);
        store_be(ranges + 4, range.end);
        ranges += Report::range_bytes;
    }
    return ranges;
}

}  // namespace

bool is_offer(const Packet& packet) {
    const OpcodeTraits& traits = packet.traits();
    if (traits.operation != Operation::write || !traits.first || !traits.last) return false;
    const Reth reth = packet.reth();
    return reth.address == offer.address && reth.key == offer.key && reth.length == offer.length;
}

bool Report::parse(std::span<const std::byte> payload) {
    if (payload.size() < fixed_bytes) return false;
    query = load_be<std::uint64_t>(payload.data());
    echo = load_be<std::uint64_t>(&payload[echo_at]);
    span = load_be<std::uint32_t>(&payload[span_at]);
    sent_generation = load_be<std::uint32_t>(&payload[sent_generation_at]);
    accepted_generation = load_be<std::uint32_t>(&payload[accepted_generation_at]);
    std::span<const std::byte> ranges = payload.subspan(fixed_bytes);
    return span != 0 && parse_receipt(requests, &payload[requests_at], ranges) &&
           parse_receipt(responses, &payload[responses_at], ranges);
}

std::span<const std::byte> Report::write(std::span<std::byte> buffer) const {
    assert(fixed_bytes + (requests.held.size() + responses.held.size()) * range_bytes <=
           buffer.size());
    store_be(buffer.data(), query);
    store_be(&buffer[echo_at], echo);
    store_be(&buffer[span_at], span);
    store_be(&buffer[sent_generation_at], sent_generation);
    store_be(&buffer[accepted_generation_at], accepted_generation);
    std::byte* end = write_receipt(requests, &buffer[requests_at], buffer.data() + fixed_bytes);
    return {buffer.data(), write_receipt(responses, &buffer[responses_at], end)};
}

}  // namespace uroce::wire
