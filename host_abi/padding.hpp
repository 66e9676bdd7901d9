// A request or a reply is sent as its bytes, so it may have none that the compiler leaves unset.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <type_traits>

namespace uroce::abi {

// Fills a gap with zeros. It is no aggregate, so a value meant for the next member cannot land
// here. __builtin_clear_padding would not do: in LinkInfo, GCC 12 clears the first address too.
template <std::size_t bytes>
class Padding {
    [[maybe_unused]] std::array<std::byte, bytes> zeros_{};
};

template <typename Message>
inline constexpr bool has_no_gaps = std::has_unique_object_representations_v<Message>;

template <typename Message>
std::span<const std::byte> bytes_to_send(const Message& message) {
    if constexpr (std::is_empty_v<Message>) {
        static constexpr Padding<sizeof message> zeros{};
        return std::as_bytes(std::span(&zeros, 1));
    } else {
        static_assert(has_no_gaps<Message>, "fill the message's gaps with Padding");
        return std::as_bytes(std::span(&message, 1));
    }
}

}  // namespace uroce::abi
