// Memory regions and windows, and the access that their keys grant.
#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <vector>

#include "host_abi/verbs.hpp"
#include "verbs_core/memory/mailbox.hpp"
#include "verbs_core/numbers.hpp"

namespace uroce {

// A protection domain or an XRC domain. The host hands these out and never reuses one.
enum class Domain : std::uint64_t { none };

// A part of a region that the NIC has mapped.
struct Span {
    std::uint64_t offset;
    std::uint64_t length;
    std::byte* memory;
    // The host sets this when an access finds the pages gone, as after a file was truncated. That
    // access and all later ones are then made through the address space, where they can fail.
    const std::atomic<bool>* lost;

    bool intact() const {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return !lost->load(std::memory_order_relaxed);
    }
};

struct Region;

// What a key stands for.
struct Grant {
    enum class Kind : std::uint8_t { region, window_type_1, window_type_2 };

    Kind kind = Kind::region;
    Key key{};
    Domain pd{};
    std::uint32_t access = 0;
    std::uint64_t iova = 0;
    std::uint64_t length = 0;
    Region* region = nullptr;  // null for a window that is not bound
    std::uint64_t region_offset = 0;
    std::uint64_t bound_qp = 0;  // the serial of the only QP that a type 2 window serves

    bool covers(std::uint64_t address, std::uint64_t bytes) const {
        return address >= iova && bytes <= length && address - iova <= length - bytes;
    }
};

// A run of bytes that are all reached in the same way.
struct Piece {
    const Span* span;  // null if the bytes are copied
    std::byte* mapped;
    AddressSpace* space;
    std::uint64_t address;
    std::uint32_t length;
};

struct Region {
    Grant grant;
    AddressSpace* space = nullptr;
    Mailbox* mailbox = nullptr;  // of the device that it was registered with, if that has one
    bool plain = false;          // short receives may reach it through the mailbox
    std::uint64_t address = 0;
    std::vector<Span> spans;  // ascending
    std::uint32_t bound_windows = 0;
    // The parts that the program has unmapped, which no key reaches: each one's start, by its end.
    std::map<std::uint64_t, std::uint64_t> revoked;

    void revoke(std::uint64_t start, std::uint64_t end) {
        auto next = revoked.lower_bound(start);
        for (; next != revoked.end() && next->second <= end; next = revoked.erase(next)) {
            start = std::min(start, next->second);
            end = std::max(end, next->first);
        }
        revoked.emplace_hint(next, end, start);
    }

    bool has_revoked(std::uint64_t offset, std::uint32_t length) const {
        if (revoked.empty()) [[likely]] {
            return false;
        }
        const auto part = revoked.upper_bound(offset);
        return length != 0 && part != revoked.end() && part->second < offset + length;
    }

    // The longest piece, of at most `length` bytes, that starts at `offset`.
    Piece piece(std::uint64_t offset, std::uint32_t length) const {
        Piece result{nullptr, nullptr, space, address + offset, length};
        if (spans.empty()) return result;
        const Span& span = spans.size() == 1 ? spans.front() : span_near(offset);
        const std::uint64_t end = offset < span.offset ? span.offset : span.offset + span.length;
        if (offset >= end) return result;
        result.length = static_cast<std::uint32_t>(std::min<std::uint64_t>(length, end - offset));
        if (offset >= span.offset && span.intact()) {
            result.span = &span;
            result.mapped = span.memory + (offset - span.offset);
        }
        return result;
    }

    // The first span that ends after `offset`, or else the last. It is out of line so that piece()
    // stays small for the many regions that need no search.
    [[gnu::noinline, gnu::pure]] const Span& span_near(std::uint64_t offset) const {
        return *std::partition_point(spans.begin(), spans.end() - 1, [offset](const Span& span) {
            return span.offset + span.length <= offset;
        });
    }
};

// Bytes of a region that a key has been checked for.
struct Extent {
    const Region* region = nullptr;  // null: access was refused
    std::uint64_t offset = 0;
    std::uint32_t length = 0;

    explicit operator bool() const { return region != nullptr; }

    template <typename Visitor>
    void for_each_piece(Visitor&& visit) const {
        for (std::uint32_t done = 0; done != length;) {
            const Piece piece = region->piece(offset + done, length - done);
            visit(piece, done);
            done += piece.length;
        }
    }
};

}  // namespace uroce
