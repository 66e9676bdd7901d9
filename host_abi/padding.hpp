// A request is sent as its bytes, so it may have none that the compiler leaves unset.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

namespace uroce::abi {

// Fills a gap with zeros. It is no aggregate, so a value meant for the next member cannot land
// here.
template <std::size_t bytes>
class Padding {
    [[maybe_unused]] std::array<std::byte, bytes> zeros_{};
};

template <typename Message>
inline constexpr bool has_no_gaps = std::has_unique_object_representations_v<Message>;

}  // namespace uroce::abi
