// Memory that a peer may reach, until its owner has been told that it is free and reuses it.
#pragma once

#include "tests/simulation/scatter.hpp"

namespace uroce::test {

class Target {
public:
    Target(Random& random, Host& host, std::size_t length)
        : buffer(random_buffer(random, host, length)) {}

    // What it holds, with each byte that has been reused as it was before that.
    Bytes contents() const {
        Bytes bytes = buffer.bytes;
        for (const Part& part : reused_) std::ranges::copy(part.before, &bytes[part.offset]);
        return bytes;
    }
    bool is_reused() const { return is_reused_; }

    void reuse() {
        if (!std::exchange(is_reused_, true)) reuse(0, buffer.bytes.size());
    }

    // Its program unmaps these bytes, and maps something else there.
    void revoke(std::size_t offset, std::size_t length) {
        buffer.region.revoke(offset, offset + length);
        reuse(offset, length);
    }

    // Whether any of these bytes has been reused.
    bool has_lost(std::size_t offset, std::size_t length) const {
        return std::ranges::any_of(reused_, [&](const Part& part) {
            return std::max(offset, part.offset) <
                   std::min(offset + length, part.offset + part.before.size());
        });
    }

    void check_left_alone() const {
        for (const Part& part : reused_) {
            const Bytes expected(part.before.size(), reused);
            require(std::memcmp(&buffer.bytes[part.offset], expected.data(), expected.size()) == 0,
                    "a peer wrote to memory that its owner had been told was free");
        }
    }

    Buffer& buffer;

private:
    static constexpr std::byte reused{0xdd};

    struct Part {
        std::size_t offset;
        Bytes before;
    };

    void reuse(std::size_t offset, std::size_t length) {
        check_left_alone();
        const auto bytes = std::span(buffer.bytes).subspan(offset, length);
        reused_.insert(reused_.begin(), {offset, {bytes.begin(), bytes.end()}});
        std::ranges::fill(bytes, reused);
    }

    std::vector<Part> reused_;  // the newest first, since an older one knows the true bytes
    bool is_reused_ = false;
};

}  // namespace uroce::test
