// Where TCP's bytes are put together into whole FPDUs. A core's streams share one buffer, which so
// stays in its cache. What a stream leaves there moves out only when another needs the buffer.
#pragma once

#include <algorithm>
#include <vector>

#include "iwarp_engine/wire/fpdu.hpp"

namespace uroce::iwarp {

class Intake {
public:
    using Unread = std::vector<std::byte>;

    // Gives the buffer to the stream that `unread` belongs to.
    void turn_to(Unread& unread) {
        if (user_ == &unread) return;
        if (user_ != nullptr) *user_ = Unread(bytes().begin(), bytes().end());
        user_ = &unread;
        begin_ = 0;
        end_ = unread.size();
        std::ranges::copy(Unread(std::move(unread)), buffer_.begin());
    }

    // That stream has ended. Its bytes stay as they are until the next turn_to().
    void forget(const Unread& unread) {
        if (user_ == &unread) user_ = nullptr;
    }

    // It is never empty while bytes() holds less than an FPDU.
    std::span<std::byte> room() {
        if (begin_ == end_ || buffer_.size() - end_ < buffer_.size() / 2) {
            std::memmove(buffer_.data(), bytes().data(), bytes().size());
            end_ -= std::exchange(begin_, 0);
        }
        return std::span(buffer_).subspan(end_);
    }
    void add(std::size_t count) { end_ += count; }

    Bytes bytes() const { return Bytes(buffer_).subspan(begin_, end_ - begin_); }
    void consume(std::size_t count) { begin_ += count; }

private:
    std::vector<std::byte> buffer_ = std::vector<std::byte>(8 * longest_fpdu_bytes);
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    Unread* user_ = nullptr;
};

}  // namespace uroce::iwarp
