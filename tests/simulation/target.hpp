// Memory that a peer may reach, until its owner has been told that it is free and reuses it.
#pragma once

#include "tests/simulation/scatter.hpp"

namespace uroce::test {

class Target {
public:
    Target(lab::Random& random, Host& host, std::size_t length)
        : buffer(random_buffer(random, host, length)) {}

    // What it holds, or what it held when it was reused.
    const Bytes& contents() const { return before_reuse_ ? *before_reuse_ : buffer.bytes; }
    bool is_reused() const { return before_reuse_.has_value(); }

    void reuse() {
        if (is_reused()) return;
        before_reuse_ = buffer.bytes;
        std::ranges::fill(buffer.bytes, reused);
    }

    void check_left_alone() const {
        require(!is_reused() || buffer.bytes == Bytes(buffer.bytes.size(), reused),
                "a peer wrote to memory that its owner had been told was free");
    }

    Buffer& buffer;

private:
    static constexpr std::byte reused{0xdd};

    std::optional<Bytes> before_reuse_;
};

}  // namespace uroce::test
