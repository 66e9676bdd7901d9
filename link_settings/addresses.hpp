// How the table's rows for addresses and gateways are checked and stored.
#pragma once

#include "link_settings/settings.hpp"

namespace uroce {

void store_address(const GivenValue& value, LinkSettings& link);
// Makes the GID table, with IPv4 first. A loopback link gets this machine's addresses too.
void finish_addresses(LinkSettings& link);
void store_gateway(const GivenValue& value, LinkSettings& link);

}  // namespace uroce
