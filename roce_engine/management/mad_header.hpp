// The header that management datagrams (MADs) of every class begin with.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/net/bytes.hpp"

namespace uroce::mad {

inline constexpr std::uint8_t base_version = 1;

inline constexpr std::size_t header_bytes = 24;
// With the header of RMPP, the protocol that carries long messages in many MADs.
inline constexpr std::size_t rmpp_header_bytes = 36;

enum class Class : std::uint8_t {
    none = 0x00,
    subnet_by_lid = 0x01,
    subnet_administration = 0x03,
    baseboard = 0x05,
    device_management = 0x06,
    connection_manager = 0x07,
    device_administration = 0x10,
    boot_information = 0x12,
    first_with_oui = 0x30,
    last_with_oui = 0x4f,
    subnet_by_route = 0x81,
};

// Vendors share these classes, so their MADs name the vendor too.
constexpr bool has_oui(Class of) {
    return of >= Class::first_with_oui && of <= Class::last_with_oui;
}

// These belong on QP 0.
constexpr bool manages_subnet(Class of) {
    return of == Class::subnet_by_lid || of == Class::subnet_by_route;
}

constexpr bool has_rmpp_header(Class of) {
    return of == Class::subnet_administration || of == Class::device_management ||
           of == Class::device_administration || of == Class::boot_information || has_oui(of);
}

namespace method {
inline constexpr std::uint8_t get = 0x01, set = 0x02, trap_repress = 0x07, response_bit = 0x80;
}

inline constexpr std::uint16_t status_unsupported = 0x000c;

namespace offset {
inline constexpr std::size_t method = 3, status = 4, transaction = 8, modifier = 20,
                             rmpp_flags = 26, oui = 37;
}

// A view of a whole MAD.
class Header {
public:
    explicit Header(const std::byte* mad) : mad_(mad) {}

    std::uint8_t base_version() const { return byte_at(0); }
    Class management_class() const { return Class{byte_at(1)}; }
    std::uint8_t class_version() const { return byte_at(2); }
    std::uint8_t method() const { return byte_at(offset::method); }
    std::uint64_t transaction() const {
        return wire::load_be<std::uint64_t>(mad_ + offset::transaction);
    }
    // 0 in a class that has none.
    std::uint32_t oui() const {
        if (!has_oui(management_class())) return 0;
        return wire::load_be<std::uint32_t>(mad_ + offset::oui) >> 8;
    }

    bool is_for_connection_manager() const {
        return management_class() == Class::connection_manager;
    }
    bool is_response() const {
        return (method() & method::response_bit) != 0 || method() == method::trap_repress ||
               (management_class() == Class::baseboard &&
                (wire::load_be<std::uint32_t>(mad_ + offset::modifier) & 1) != 0);
    }
    bool is_rmpp_segment() const {
        return has_rmpp_header(management_class()) && (byte_at(offset::rmpp_flags) & 1) != 0;
    }

private:
    std::uint8_t byte_at(std::size_t at) const { return static_cast<std::uint8_t>(mad_[at]); }

    const std::byte* mad_;
};

}  // namespace uroce::mad
