// The ICRC by carry-less multiplication, 128 bytes a step, copying as it goes if asked to.
//
// A packet is split into a head, which holds the headers and any odd bytes, and a bulk of whole
// steps. Each is folded to 128 bits; the head is then carried across the bulk in one
// multiplication. Leading zeros do not change a CRC, so the head is padded at its front and there
// is no tail.
#include "common/icrc/icrc.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>
#include <utility>

#include "common/icrc/polynomial.hpp"

// The 128-bit kernel shares these functions. It uses none of VPCLMULQDQ's intrinsics, and the
// compiler never emits that instruction unasked.
#define UROCE_VPCLMULQDQ gnu::target("avx2,pclmul,vpclmulqdq")
#define UROCE_WIDE_VPCLMULQDQ gnu::target("avx512f,pclmul,vpclmulqdq")

namespace uroce::wire {
namespace {

constexpr std::size_t block_bytes = 16, lane_bytes = 32, line_bytes = 64, step_bytes = 128;

enum class Stores { none, cached, non_temporal };

// Multiplying a block's two halves by these moves it forward by a fixed distance.
struct alignas(block_bytes) Distance {
    std::uint64_t low;
    std::uint64_t high;
};

constexpr Distance distance_from(std::uint32_t high) {
    return {std::uint64_t{times_x_to(high, 64)} << 1, std::uint64_t{high} << 1};
}

constexpr Distance distance_of(std::size_t bytes) {
    return distance_from(times_x_to(one, 8 * bytes - 32));
}

constexpr Distance one_block = distance_of(block_bytes), one_lane = distance_of(lane_bytes),
                   two_lanes = distance_of(2 * lane_bytes);

// Entry i moves a block by i + 1 steps.
constexpr auto step_distances = [] {
    std::array<Distance, max_frame_bytes / step_bytes> table{};
    std::uint32_t high = times_x_to(one, 8 * step_bytes - 32);
    for (Distance& distance : table) {
        distance = distance_from(high);
        high = times_x_to(high, 8 * step_bytes);
    }
    return table;
}();

// The last entry moves a block by one block, the one before it by two, and so on.
constexpr auto distances_to_end = [] {
    std::array<Distance, (max_overhead_bytes + step_bytes) / block_bytes + 1> table{};
    for (std::size_t i = 0; i < table.size(); ++i)
        table[i] = distance_of((table.size() - i) * block_bytes);
    return table;
}();

// The bits to set in a head whose IP header is at `block_bytes`. The CRC's initial ones cancel the
// first four of the eight leading 0xff bytes, which leaves four.
constexpr std::size_t lead_bytes = 4;
using HeadMask = std::array<std::uint8_t, block_bytes + max_overhead_bytes + 2 * step_bytes>;

constexpr HeadMask head_mask(bool ipv6) {
    HeadMask mask{};
    const VariantBits variant = variant_bits(ipv6);
    for (std::size_t i = 1; i <= lead_bytes; ++i) mask[block_bytes - i] = 0xff;
    for (std::size_t i = 0; i < variant.size; ++i) mask[block_bytes + i] = variant.bits[i];
    return mask;
}

constexpr std::array<HeadMask, 2> head_masks{head_mask(false), head_mask(true)};

// A window into this, used as a shuffle, shifts zeros into the front of a block.
constexpr auto shifts = [] {
    std::array<std::uint8_t, 2 * block_bytes> table{};
    for (std::size_t i = 0; i < table.size(); ++i) {
        table[i] = static_cast<std::uint8_t>(i < block_bytes ? 0x80 : i - block_bytes);
    }
    return table;
}();

[[UROCE_VPCLMULQDQ]] __m128i block_at(const void* at) {
    return _mm_loadu_si128(static_cast<const __m128i*>(at));
}

[[UROCE_VPCLMULQDQ]] __m128i fold(__m128i block, const Distance& distance, __m128i onto) {
    const __m128i by = block_at(&distance);
    return _mm_clmulepi64_si128(block, by, 0x00) ^ _mm_clmulepi64_si128(block, by, 0x11) ^ onto;
}

[[UROCE_VPCLMULQDQ]] __m256i lane_at(const void* at) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(at));
}

[[UROCE_VPCLMULQDQ]] __m256i fold(__m256i lane, __m256i by, __m256i onto) {
    return _mm256_clmulepi64_epi128(lane, by, 0x00) ^ _mm256_clmulepi64_epi128(lane, by, 0x11) ^
           onto;
}

[[UROCE_VPCLMULQDQ]] __m256i fold(__m256i lane, const Distance& distance, __m256i onto) {
    return fold(lane, _mm256_broadcastsi128_si256(block_at(&distance)), onto);
}

// Each block goes straight to the end, so no multiplication waits for another.
template <VectorBits width>
[[UROCE_VPCLMULQDQ]] __m128i fold_head(const std::byte* ip, std::size_t bytes, bool ipv6) {
    const std::size_t in_first_block = (bytes + lead_bytes - 1) % block_bytes + 1 - lead_bytes;
    const std::uint8_t* mask = head_masks[ipv6 ? 1 : 0].data();
    const __m128i first = _mm_shuffle_epi8(block_at(ip), block_at(&shifts[in_first_block])) |
                          block_at(mask + in_first_block);
    mask += block_bytes;
    const std::size_t last = bytes - block_bytes;
    const Distance* distance = distances_to_end.end() - (bytes - in_first_block) / block_bytes;
    __m128i sum = fold(first, *distance++, block_at(ip + last) | block_at(mask + last));
    std::size_t at = in_first_block;
    if constexpr (width != VectorBits::v128) {
        __m256i pairs = _mm256_setzero_si256();
        for (; at + lane_bytes <= last; at += lane_bytes, distance += 2) {
            pairs = fold(lane_at(ip + at) | lane_at(mask + at), lane_at(distance), pairs);
        }
        sum ^= _mm256_castsi256_si128(pairs) ^ _mm256_extracti128_si256(pairs, 1);
    }
    for (; at != last; at += block_bytes)
        sum = fold(block_at(ip + at) | block_at(mask + at), *distance++, sum);
    return sum;
}

template <Stores stores>
[[UROCE_VPCLMULQDQ]] __m128i take_block(const std::byte* from, std::byte* to, std::size_t at) {
    const __m128i block = block_at(from + at);
    if constexpr (stores == Stores::cached) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + at), block);
    } else if constexpr (stores == Stores::non_temporal) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), block);
    }
    return block;
}

template <Stores stores, std::size_t... place>
[[UROCE_VPCLMULQDQ]] __m128i fold_narrow_bulk(const std::byte* from, std::byte* to,
                                              std::size_t bytes, std::index_sequence<place...>) {
    constexpr std::size_t blocks = sizeof...(place);
    const Distance one_step = step_distances[0];
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a template would drop the vector's attributes
    __m128i sums[] = {take_block<stores>(from, to, place * block_bytes)...};
    for (std::size_t at = step_bytes; at != bytes; at += step_bytes) {
        ((sums[place] =
              fold(sums[place], one_step, take_block<stores>(from, to, at + place * block_bytes))),
         ...);
    }
    __m128i sum = sums[blocks - 1];
    const Distance* distance = distances_to_end.end() - (blocks - 1);
    ((sum = place != blocks - 1 ? fold(sums[place], distance[place], sum) : sum), ...);
    return sum;
}

template <Stores stores>
[[UROCE_VPCLMULQDQ]] __m256i take_lane(const std::byte* from, std::byte* to, std::size_t at) {
    const __m256i lane = lane_at(from + at);
    if constexpr (stores == Stores::cached) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), lane);
    } else if constexpr (stores == Stores::non_temporal) {
        auto* blocks = reinterpret_cast<__m128i*>(to + at);
        _mm_stream_si128(blocks, _mm256_castsi256_si128(lane));
        _mm_stream_si128(blocks + 1, _mm256_extracti128_si256(lane, 1));
    }
    return lane;
}

[[UROCE_VPCLMULQDQ]] __m128i fold_lanes(__m256i first, __m256i second) {
    const __m256i sum = fold(first, one_lane, second);
    return fold(_mm256_castsi256_si128(sum), one_block, _mm256_extracti128_si256(sum, 1));
}

template <Stores stores>
[[UROCE_VPCLMULQDQ]] __m128i fold_bulk(const std::byte* from, std::byte* to, std::size_t bytes) {
    const Distance one_step = step_distances[0];
    __m256i a = take_lane<stores>(from, to, 0);
    __m256i b = take_lane<stores>(from, to, lane_bytes);
    __m256i c = take_lane<stores>(from, to, 2 * lane_bytes);
    __m256i d = take_lane<stores>(from, to, 3 * lane_bytes);
    for (std::size_t at = step_bytes; at != bytes; at += step_bytes) {
        a = fold(a, one_step, take_lane<stores>(from, to, at));
        b = fold(b, one_step, take_lane<stores>(from, to, at + lane_bytes));
        c = fold(c, one_step, take_lane<stores>(from, to, at + 2 * lane_bytes));
        d = fold(d, one_step, take_lane<stores>(from, to, at + 3 * lane_bytes));
    }
    return fold_lanes(fold(a, two_lanes, c), fold(b, two_lanes, d));
}

// The shuffles stand in for intrinsics whose use GCC 12 takes for a read of uninitialised memory.
[[UROCE_WIDE_VPCLMULQDQ]] __m512i fold(__m512i line, const Distance& distance, __m512i onto) {
    const __m128i block = block_at(&distance);
    const __m512i by = __builtin_shufflevector(block, block, 0, 1, 0, 1, 0, 1, 0, 1);
    return _mm512_clmulepi64_epi128(line, by, 0x00) ^ _mm512_clmulepi64_epi128(line, by, 0x11) ^
           onto;
}

template <Stores stores>
[[UROCE_WIDE_VPCLMULQDQ]] __m512i take_line(const std::byte* from, std::byte* to, std::size_t at) {
    const __m512i line = _mm512_loadu_si512(from + at);
    if constexpr (stores == Stores::cached) {
        _mm512_storeu_si512(to + at, line);
    } else if constexpr (stores == Stores::non_temporal) {
        auto* blocks = reinterpret_cast<__m128i*>(to + at);
        _mm_stream_si128(blocks, __builtin_shufflevector(line, line, 0, 1));
        _mm_stream_si128(blocks + 1, __builtin_shufflevector(line, line, 2, 3));
        _mm_stream_si128(blocks + 2, __builtin_shufflevector(line, line, 4, 5));
        _mm_stream_si128(blocks + 3, __builtin_shufflevector(line, line, 6, 7));
    }
    return line;
}

template <Stores stores>
[[UROCE_WIDE_VPCLMULQDQ]] __m128i fold_wide_bulk(const std::byte* from, std::byte* to,
                                                 std::size_t bytes) {
    const Distance one_step = step_distances[0];
    __m512i a = take_line<stores>(from, to, 0);
    __m512i b = take_line<stores>(from, to, line_bytes);
    for (std::size_t at = step_bytes; at != bytes; at += step_bytes) {
        a = fold(a, one_step, take_line<stores>(from, to, at));
        b = fold(b, one_step, take_line<stores>(from, to, at + line_bytes));
    }
    const __m512i sum = fold(a, two_lanes, b);
    return fold_lanes(__builtin_shufflevector(sum, sum, 0, 1, 2, 3),
                      __builtin_shufflevector(sum, sum, 4, 5, 6, 7));
}

// From 128 bits to 64 by folding, and on to 32 by Barrett's method.
[[UROCE_VPCLMULQDQ]] std::uint32_t reduce(__m128i sum) {
    constexpr auto x_to_64 = std::int64_t{times_x_to(one, 64)} << 1;
    constexpr auto divisor = std::int64_t{polynomial} << 1 | 1;
    constexpr std::int64_t x_to_64_over_divisor = 0x1f7011641;
    const __m128i low_32 = _mm_cvtsi32_si128(-1);
    const __m128i barrett = _mm_set_epi64x(divisor, x_to_64_over_divisor);
    sum = _mm_srli_si128(sum, 8) ^ _mm_clmulepi64_si128(sum, block_at(&one_block), 0x10);
    sum =
        _mm_srli_si128(sum, 4) ^ _mm_clmulepi64_si128(sum & low_32, _mm_cvtsi64_si128(x_to_64), 0);
    const __m128i quotient = _mm_clmulepi64_si128(sum & low_32, barrett, 0x00) & low_32;
    sum ^= _mm_clmulepi64_si128(quotient, barrett, 0x10);
    return ~static_cast<std::uint32_t>(_mm_extract_epi32(sum, 1));
}

// The head is read last: by then the stores that wrote it no longer stall its loads.
template <VectorBits width, Stores stores>
[[UROCE_VPCLMULQDQ]] std::uint32_t combine(std::span<const std::byte> head, bool ipv6,
                                           std::span<const std::byte> bulk, std::byte* copy) {
    if (bulk.empty()) return reduce(fold_head<width>(head.data(), head.size(), ipv6));
    __m128i bulk_sum;
    if constexpr (width == VectorBits::v128) {
        bulk_sum = fold_narrow_bulk<stores>(bulk.data(), copy, bulk.size(),
                                            std::make_index_sequence<step_bytes / block_bytes>());
    } else if constexpr (width == VectorBits::v256) {
        bulk_sum = fold_bulk<stores>(bulk.data(), copy, bulk.size());
    } else {
        bulk_sum = fold_wide_bulk<stores>(bulk.data(), copy, bulk.size());
    }
    return reduce(fold(fold_head<width>(head.data(), head.size(), ipv6),
                       step_distances[bulk.size() / step_bytes - 1], bulk_sum));
}

template <VectorBits width>
[[UROCE_VPCLMULQDQ]] std::uint32_t compute(std::span<const std::byte> packet, bool ipv6) {
    const std::size_t masked = (ipv6 ? ipv6_bytes : ipv4_bytes) + udp_bytes + bth_bytes;
    const std::size_t head = masked + (packet.size() - masked) % step_bytes;
    return combine<width, Stores::none>(packet.first(head), ipv6, packet.subspan(head), nullptr);
}

template <VectorBits width, Stores stores>
[[UROCE_VPCLMULQDQ]] std::uint32_t copy_and_compute(std::span<std::byte> packet, bool ipv6,
                                                    std::span<const std::byte> payload) {
    const std::size_t odd = payload.size() % step_bytes;
    const std::size_t headers = packet.size() - payload.size();
    if (odd != 0) std::memcpy(&packet[headers], payload.data(), odd);
    return combine<width, stores>(packet.first(headers + odd), ipv6, payload.subspan(odd),
                                  packet.data() + headers + odd);
}

// The bulk ends where the packet does, and non-temporal stores need their alignment.
template <VectorBits width>
std::uint32_t stream_and_compute(std::span<std::byte> packet, bool ipv6,
                                 std::span<const std::byte> payload) {
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(packet.data() + packet.size()) % block_bytes == 0;
    return aligned ? copy_and_compute<width, Stores::non_temporal>(packet, ipv6, payload)
                   : copy_and_compute<width, Stores::cached>(packet, ipv6, payload);
}

template <VectorBits width>
constexpr IcrcKernel kernel{"carry-less", compute<width>, copy_and_compute<width, Stores::cached>,
                            stream_and_compute<width>};

}  // namespace

const IcrcKernel* carryless_icrc_kernel(VectorBits width) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("pclmul")) return nullptr;
    if (width == VectorBits::v128) return &kernel<VectorBits::v128>;
    if (!__builtin_cpu_supports("vpclmulqdq")) return nullptr;
    if (width == VectorBits::v256) return &kernel<VectorBits::v256>;
    return __builtin_cpu_supports("avx512f") ? &kernel<VectorBits::v512> : nullptr;
}

}  // namespace uroce::wire

#else

const uroce::wire::IcrcKernel* uroce::wire::carryless_icrc_kernel(VectorBits /*width*/) {
    return nullptr;
}

#endif
