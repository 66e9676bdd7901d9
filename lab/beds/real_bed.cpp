#include "lab/beds/real_bed.hpp"

#include <fmt/core.h>
#include <net/if.h>
#include <unistd.h>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "host_abi/runtime_dir.hpp"
#include "lab/beds/poller.hpp"
#include "ports/dpdk/pci.hpp"
#include "ports/dpdk/shared_eal.hpp"

namespace uroce::tester {
namespace {

// A port stops by itself this long after its orders should have been renewed. So traffic and storms
// end even if a rank hangs, or the launcher is gone.
constexpr Time grace = std::chrono::seconds(3);
constexpr std::uint32_t usual_mtu = 1500;

PortSpec device_options(const Plan& plan, unsigned index) {
    const PlannedPort& port = plan.ports[index];
    PortSpec options{.kind = PortKind::vdev, .argument = port.device, .delivers_pauses = true};
    options.mtu = std::max(usual_mtu, plan.setup.payload_bytes + wire::max_overhead_bytes);
    if (port.kind == DeviceKind::cable) options.kind = PortKind::cable;
    if (port.kind == DeviceKind::pci) {
        const std::size_t comma = port.device.find(',');
        options.kind = PortKind::pci;
        options.argument = check_pci_device(port.device.substr(0, comma));
        if (comma != std::string::npos) options.devargs = port.device.substr(comma + 1);
    }
    if (port.kind == DeviceKind::netdev) {
        if (::if_nametoindex(port.device.c_str()) == 0) {
            throw Error(ENODEV, "there is no interface " + port.device + "; `ip link` lists them");
        }
        options.argument =
            fmt::format("net_af_packet_lab{},iface={},blocksz=8192,framesz=8192,framecnt={}", index,
                        port.device, options.receive_ring_frames);
    }
    // A launcher may have bound this process to other cores, which a thread is free to leave.
    if (port.core && *port.core >= static_cast<unsigned>(::sysconf(_SC_NPROCESSORS_ONLN))) {
        throw Error(EINVAL, fmt::format("this machine has no core {}", *port.core));
    }
    return options;
}

// DPDK can start only once in a process.
void start_dpdk(const std::map<unsigned, PortSpec>& devices) {
    static std::unique_ptr<Eal> eal;
    if (eal) return;
    std::vector<PortSpec> ports;
    ports.reserve(devices.size());
    for (const auto& [index, options] : devices) ports.push_back(options);
    eal = start_shared_eal(ports, abi::prepare_runtime_dir);
}

}  // namespace

RealBed::RealBed(const Plan& plan, Ranks& ranks) : plan_(plan), ranks_(ranks) {
    std::string complaint;
    try {
        open_ports();
    } catch (const Mistake& mistake) {
        complaint = mistake.what();
    }
    for (const std::string& any : ranks_.all_gather(complaint, usual_rank_patience)) {
        if (!any.empty()) throw Mistake(any);
    }
}

RealBed::~RealBed() = default;

void RealBed::open_ports() {
    const PlannedPort* port = nullptr;
    try {
        std::map<unsigned, PortSpec> devices;
        for (unsigned index = 0; index < plan_.ports.size(); ++index) {
            if (plan_.ports[index].rank != ranks_.own()) continue;
            port = &plan_.ports[index];
            devices[index] = device_options(plan_, index);
        }
        start_dpdk(devices);
        for (const auto& [index, options] : devices) {
            port = &plan_.ports[index];
            std::unique_ptr<Poller>& poller = pollers_[port->core];
            if (!poller) poller = std::make_unique<Poller>(port->core);
            poller->add(plan_, index, options);
        }
    } catch (const Error& error) {
        throw Mistake(fmt::format("{}: port {}: {}", port->origin, port->name, error.what()));
    }
    for (const auto& [core, poller] : pollers_) poller->start();
}

Snapshot RealBed::step(const Orders& orders, Time duration, const Ports& watched) {
    const auto on_every_port = [this](const std::function<void(Poller::Socket&)>& work) {
        std::vector<std::future<void>> calls;
        calls.reserve(pollers_.size());
        for (const auto& [core, poller] : pollers_) calls.push_back(poller->call(work));
        for (const std::future<void>& call : calls) call.wait();
        for (std::future<void>& call : calls) call.get();
    };
    on_every_port([&](Poller::Socket& socket) {
        socket.tester.keep_orders_until(monotonic_now() + duration + grace);
        if (!orders.contains(socket.index)) return;
        for (const Order& order : orders.at(socket.index)) order(socket.tester);
    });
    std::this_thread::sleep_for(duration);
    Snapshot snapshot;
    for (const unsigned index : watched) snapshot.try_emplace(index);
    on_every_port([&](Poller::Socket& socket) {
        if (snapshot.contains(socket.index)) snapshot.at(socket.index) = socket.observe();
    });
    if (ranks_.count() == 1) return snapshot;

    std::string own;
    for (const auto& [index, seen] : snapshot) {
        if (plan_.ports[index].rank == ranks_.own()) pack(seen, own);
    }
    const std::vector<std::string> all = ranks_.all_gather(own, usual_rank_patience);
    std::vector<std::string_view> unread(all.begin(), all.end());
    for (auto& [index, seen] : snapshot) seen = unpack(unread[plan_.ports[index].rank]);
    return snapshot;
}

}  // namespace uroce::tester
