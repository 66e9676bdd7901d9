// Random bytes, and scatter-gather lists that notice a write outside themselves.
#pragma once

#include <stdexcept>

#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {

inline void require(bool holds, const char* complaint) {
    if (!holds) throw std::runtime_error(complaint);
}

inline Bytes random_bytes(Random& random, std::size_t length) {
    Bytes bytes(length + sizeof(std::uint64_t));
    const std::uint64_t step = random.bits() | 1;
    std::uint64_t word = random.bits();
    for (std::size_t at = 0; at < length; at += sizeof word) wire::store(&bytes[at], word += step);
    bytes.resize(length);
    return bytes;
}

inline constexpr std::byte untouched{0xee};

inline Buffer& random_buffer(Random& random, Host& host, std::size_t length) {
    Buffer& buffer = host.make_buffer(
        length, {.reach = random.one_of({Reach::mapped, Reach::copied, Reach::mixed}),
                 .iova = random.bits() >> 20 << 3});
    std::memset(buffer.bytes.data(), static_cast<int>(untouched), length);
    return buffer;
}

class Scatter {
public:
    Scatter() = default;
    Scatter(Random& random, Host& host, std::uint32_t length)
        : buffer_(&random_buffer(random, host, length + (sges_per_entry + 1) * max_gap)) {
        std::uint32_t offset = 0;
        for (std::uint32_t left = random.between(1, sges_per_entry); left != 0; --left) {
            const std::uint32_t bytes = left == 1 ? length : random.between(0, length);
            offset += random.between(1, max_gap);
            sges_.push_back(buffer_->sge(offset, bytes));
            offset += bytes;
            length -= bytes;
        }
    }

    const std::vector<abi::Sge>& sges() const { return sges_; }
    Buffer& buffer() const { return *buffer_; }

    void fill(std::span<const std::byte> bytes) const { spread(bytes, buffer_->bytes); }
    void clear() const { std::ranges::fill(buffer_->bytes, untouched); }

    Bytes gather() const {
        Bytes bytes;
        for (const abi::Sge& sge : sges_) {
            const auto first = buffer_->bytes.begin() + offset_of(sge);
            bytes.insert(bytes.end(), first, first + sge.length);
        }
        return bytes;
    }

    // Whether the list begins with `bytes`, and nothing else in its region has been written.
    bool holds_only(std::span<const std::byte> bytes) const {
        Bytes expected(buffer_->bytes.size(), untouched);
        spread(bytes, expected);
        return std::memcmp(expected.data(), buffer_->bytes.data(), expected.size()) == 0;
    }

private:
    static constexpr std::uint32_t max_gap = 9;

    std::uint32_t offset_of(const abi::Sge& sge) const {
        return static_cast<std::uint32_t>(sge.address - buffer_->address());
    }

    void spread(std::span<const std::byte> bytes, Bytes& region) const {
        for (const abi::Sge& sge : sges_) {
            const auto part = bytes.first(std::min<std::size_t>(sge.length, bytes.size()));
            std::copy(part.begin(), part.end(), region.begin() + offset_of(sge));
            bytes = bytes.subspan(part.size());
        }
    }

    Buffer* buffer_ = nullptr;
    std::vector<abi::Sge> sges_;
};

}  // namespace uroce::test
