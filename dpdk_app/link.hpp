// One NIC, as the control socket sees it. `roce/` and `iwarp/` each have a kind.
#pragma once

#include <memory>

#include "common/os/clock.hpp"
#include "dpdk_app/control/held_pulse.hpp"
#include "dpdk_app/dataplane/dataplane.hpp"
#include "host_abi/ways.hpp"
#include "link_settings/settings.hpp"
#include "ports/device.hpp"
#include "ports/dpdk/eal.hpp"
#include "verbs_core/counters.hpp"

namespace uroce {

class CmService;
class MadService;
class RoceDataplane;

class Link {
public:
    struct Reading {
        NamedCounters counters;
        Time read_at;  // the dataplane's
    };

    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() = default;

    const LinkSettings& settings() const { return settings_; }
    bool is_up() const { return up_; }
    HeldPulse& pulse() { return pulse_; }

    virtual Dataplane& dataplane() = 0;
    virtual CmService& cm() = 0;
    // Null unless the link has management datagrams, and frames of its own.
    virtual MadService* mad() { return nullptr; }
    virtual RoceDataplane* frames() { return nullptr; }

    virtual abi::LinkInfo describe() = 0;
    virtual abi::Way way_to(const Gid& destination) = 0;
    virtual std::string driver() const = 0;
    // What its user should know of the driver, a sentence each.
    virtual std::vector<std::string> notes() const { return {}; }
    virtual Reading counters() = 0;

    // Decides whether the dataplane and the programs must take turns on the cores.
    void set_process_count(std::size_t processes);

    // Called on the control thread.
    std::function<void(bool up)> on_port_change;
    std::function<void(bool new_gids)> on_settings_change;
    std::function<void()> on_mad_node_closed;

protected:
    Link(LinkSettings settings, Eal& eal) : settings_(std::move(settings)), eal_(eal) {}

    // The dataplane runs between these two. It is stopped again if `finish_starting` throws.
    void start_cores(const std::function<void()>& finish_starting);
    void stop_cores();

    void note_port_state(bool up);
    // All that follows from the settings and these.
    abi::LinkInfo basic_info(const MacAddress& mac, std::span<const LinkAddress> addresses) const;
    // For a link on a kernel interface. `way` is what its addresses alone say.
    static abi::Way way_by_route(abi::Way way, std::span<const LinkAddress> addresses,
                                 const std::optional<KernelRoute>& route);

private:
    const LinkSettings settings_;
    Eal& eal_;
    const Time started_at_ = monotonic_now();
    HeldPulse pulse_;
    bool up_ = false;
};

// The dataplane runs from here until the link is destroyed.
std::unique_ptr<Link> open_link(const LinkSettings& settings, Eal& eal, EventLoop& loop);

}  // namespace uroce
