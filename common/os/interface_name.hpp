#pragma once

#include <net/if.h>

#include <array>
#include <string>

namespace uroce {

// Empty if no interface has that index, and errno is then set.
inline std::string interface_name(unsigned index) {
    std::array<char, IF_NAMESIZE> name{};
    return ::if_indextoname(index, name.data()) != nullptr ? name.data() : "";
}

}  // namespace uroce
