// The one table of a link's settings. Each row is a flag of `uroce link add`, a flag of uroced, a
// key of a link's file, and an entry in their help, man pages and completion.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "common/net/port_spec.hpp"
#include "host_abi/verbs.hpp"
#include "link_settings/request.hpp"

namespace uroce {

struct LinkSettings;

enum class ValueKind {
    text,
    path,  // in a file, relative to that file's folder
    number,
    texts,    // the flag is repeated
    numbers,  // the flag takes them with commas between
};

// The kinds of port that a setting belongs to.
struct PortScope {
    std::vector<PortKind> kinds;  // none means all
    const char* refusal;          // the message on any other kind

    bool includes(PortKind kind) const {
        return kinds.empty() || std::ranges::count(kinds, kind) != 0;
    }
};

// The transport that a setting belongs to.
struct TransportScope {
    std::optional<abi::TransportKind> only;  // none means both
    const char* reason;                      // why the other has no use for it

    bool includes(abi::TransportKind transport) const { return !only || only == transport; }
};

struct Setting {
    const char* name;
    ValueKind kind;
    const char* placeholder;
    const char* example;  // in TOML
    const char* help;
    TransportScope transports;
    // Checks one value and stores it. The port and the rows above have been stored already.
    void (*store)(const GivenValue& value, LinkSettings& link);
    PortScope ports;
    // What to do in its place, if a --netdev link takes this setting from its interface.
    const char* on_netdev;
    // Runs after the setting's values have been stored, even if it had none.
    void (*finish)(LinkSettings& link);

    // The row of a port has the name of its kind.
    bool chooses_port() const {
        return ports.kinds.size() == 1 && std::string_view(name) == name_of(ports.kinds.front());
    }
};

// The first row is the transport, which decides what other rows apply.
std::span<const Setting> setting_table();

// The rows for addresses and gateways are checked and stored in addresses.cpp.
void store_address(const GivenValue& value, LinkSettings& link);
// Makes the GID table, with IPv4 first. A loopback link gets this machine's addresses too.
void finish_addresses(LinkSettings& link);
void store_gateway(const GivenValue& value, LinkSettings& link);

}  // namespace uroce
