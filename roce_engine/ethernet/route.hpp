// The headers for one destination, and what becomes of the frames that carry them.
#pragma once

#include "roce_engine/wire/header_template.hpp"

namespace uroce {

enum class Delivery : std::uint8_t { port, self, port_and_self, nowhere };

struct Route {
    wire::HeaderTemplate headers;
    Delivery delivery = Delivery::nowhere;
    std::uint8_t priority = 0;
    std::uint32_t neighbour_generation = 0;  // the route holds while this is current
};

}  // namespace uroce
