#include "link_settings/settings.hpp"

#include "host_abi/runtime_dir.hpp"
#include "link_settings/table.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t ethernet_mtu = 1500, full_path_mtu_ethernet_mtu = 4200;
static_assert(wire::path_mtu_for(full_path_mtu_ethernet_mtu) == wire::max_path_mtu);

// A process loses its core now and then, and its QPs should still reach their rates.
constexpr Time pacing_slack = std::chrono::microseconds(200);

// Gives the kind of port that was asked for, with that kind's defaults. The flags and the file have
// each refused a second port already.
PortSpec choose_port(const LinkRequest& request) {
    using enum PortKind;
    PortKind kind = loopback;
    for (const Setting& setting : setting_table()) {
        if (setting.chooses_port() && request.find(setting.name) != nullptr)
            kind = setting.ports.kinds.front();
    }
    if (request.lid && kind != loopback) {
        throw Error(EINVAL, std::string("--lid works only on a loopback link; leave out --") +
                                name_of(kind));
    }
    return {.kind = kind,
            .mtu = kind == loopback || kind == cable ? full_path_mtu_ethernet_mtu : ethernet_mtu,
            .decides_speed = kind == netdev || kind == pci,
            .spares_kernel = true};
}

void check_fits_transport(const Setting& setting, const GivenValue& value,
                          abi::TransportKind transport) {
    if (setting.transports.includes(transport)) return;
    value.blame("--" + value.key + " means nothing for " +
                (transport == abi::TransportKind::iwarp ? "an iWARP" : "a RoCE") +
                " link, so leave it out: " + setting.transports.reason);
}

void check_fits_port(const Setting& setting, const GivenValue& value, PortKind port) {
    if (port == PortKind::netdev && setting.on_netdev != nullptr) {
        value.blame("a --netdev link follows its interface; in place of --" + value.key + ", " +
                    setting.on_netdev);
    }
    if (!setting.ports.includes(port)) value.blame(setting.ports.refusal);
}

void store_values(const Setting& setting, const LinkRequest& request, LinkSettings& link) {
    for (const GivenValue& value : request.values) {
        if (value.key != setting.name) continue;
        if (value.text.empty()) value.blame("--" + value.key + " is empty; give it a value");
        setting.store(value, link);
    }
    if (setting.finish != nullptr) setting.finish(link);
}

}  // namespace

LinkSettings check_request(const LinkRequest& request) {
    if (!abi::is_link_name(request.name)) {
        throw Error(EINVAL, "a link's name has 1 to " + std::to_string(abi::max_link_name_length) +
                                " letters, digits, dots, dashes or underscores, and begins with a "
                                "letter or a digit");
    }
    LinkSettings link{.name = request.name,
                      .port = choose_port(request),
                      .congestion = {.pacing_slack = pacing_slack},
                      .lid = request.lid,
                      .leave_when_unused = request.leave_when_unused};
    store_values(setting_table().front(), request, link);
    if (link.lid && link.transport == abi::TransportKind::iwarp)
        throw Error(EINVAL, "--lid means nothing for an iWARP link, so leave it out");
    const std::span<const Setting> others = setting_table().subspan(1);
    for (const Setting& setting : others) {
        const GivenValue* value = request.find(setting.name);
        if (value == nullptr) continue;
        check_fits_transport(setting, *value, link.transport);
        check_fits_port(setting, *value, link.port.kind);
    }
    for (const Setting& setting : others) store_values(setting, request, link);
    return link;
}

}  // namespace uroce
