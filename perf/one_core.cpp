// What one core can send, and what it can receive, through a DPDK Ethernet device, in Gb/s. It
// prints those two, and then the same for a loop that only copies and checksums the payloads.
//
// One thread plays both ends in turn, a window at a time, and times each end's share. The device is
// DPDK's ring, which passes buffers on without touching them, as a NIC's DMA would.
//
// usage: uroce-one-core PATH_MTU
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include <cstdio>

#include "common/base/text.hpp"
#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "dpdk_app/roce/worker.hpp"
#include "ports/dpdk/eal.hpp"
#include "ports/dpdk/ethdev_port.hpp"
#include "writing_engine.hpp"

namespace uroce {
namespace {

constexpr std::uint16_t ring_frames = 2048, burst = 32;
constexpr std::uint32_t frames_per_round = 256;
constexpr std::uint32_t header_bytes = wire::ipv4_bytes + wire::udp_bytes + wire::bth_bytes;

struct Spent {
    Time sending{};
    Time receiving{};
};

template <typename Work>
Time time_of(const Work& work) {
    const Time start = monotonic_now();
    work();
    return monotonic_now() - start;
}

// Two devices, each of which receives what the other sends.
struct Devices {
    Devices() {
        const std::array rings{make_ring("forth"), make_ring("back")};
        for (const unsigned end : {0, 1}) {
            ids.at(end) = static_cast<std::uint16_t>(rte_eth_from_rings(
                end == 0 ? "sender" : "receiver", &rings.at(1 - end), 1, &rings.at(end), 1, 0));
            const rte_eth_conf configuration{};
            const std::uint16_t id = ids.at(end);
            if (pool == nullptr || rte_eth_dev_configure(id, 1, 1, &configuration) != 0 ||
                rte_eth_rx_queue_setup(id, 0, ring_frames, 0, nullptr, pool) != 0 ||
                rte_eth_tx_queue_setup(id, 0, ring_frames, 0, nullptr) != 0 ||
                rte_eth_dev_start(id) != 0)
                throw Error(EIO, "DPDK refused a ring device");
        }
    }

    static rte_ring* make_ring(const char* name) {
        return rte_ring_create(name, ring_frames, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    }

    rte_mempool* pool = rte_pktmbuf_pool_create("frames", 2 * ring_frames, 256, 0,
                                                RTE_PKTMBUF_HEADROOM + 5120, SOCKET_ID_ANY);
    std::array<std::uint16_t, 2> ids{};
};

// A link's poll loop, port and engine.
struct End : WritingEngine {
    End(const Devices& devices, std::uint8_t index)
        : WritingEngine(index + 1), port(devices.ids.at(index), 0, *devices.pool, ring_frames) {
        port.connect(EthdevPort::Waking::by_looking);
        worker.set_port(port);
    }

    void work() {
        while (worker.turn()) continue;
    }

    EthdevPort port;
    std::vector<Doorbells*> clients;
    FaultPlan faults;
    Worker worker{engine, clients, faults, true};
};

void play_links(End& sender, End& receiver, Spent& spent) {
    sender.completions.header().consumer = sender.posted;
    for (std::uint32_t frames = 0; frames < frames_per_round;
         frames += sender.qp.packets_for(message_bytes))
        sender.post_write(receiver, message_bytes);
    sender.engine.handle_doorbell(sender.qp, monotonic_now());
    while (sender.qp.sends.head() != sender.posted) {
        spent.sending += time_of([&] { sender.work(); });
        spent.receiving += time_of([&] { receiver.work(); });
        spent.sending += time_of([&] { sender.work(); });
    }
}

class BareLoops {
public:
    BareLoops(const Devices& devices, std::uint32_t path_mtu) : devices_(devices), mtu_(path_mtu) {}

    void play(Spent& spent) {
        spent.sending += time_of([this] {
            for (std::uint32_t sent = 0; sent != frames_per_round; sent += burst) send_burst();
        });
        spent.receiving += time_of([this] {
            for (std::uint32_t got = 0; got != frames_per_round; got += burst) receive_burst();
        });
    }

private:
    std::span<std::byte> next_payload(Memory& memory) {
        offset_ = (offset_ + mtu_) % message_bytes;
        return std::span(memory.bytes).subspan(offset_, mtu_);
    }

    std::span<std::byte> packet_in(rte_mbuf* buffer) const {
        return {rte_pktmbuf_mtod_offset(buffer, std::byte*, wire::ethernet_bytes),
                header_bytes + mtu_};
    }

    void send_burst() {
        if (rte_pktmbuf_alloc_bulk(devices_.pool, buffers_.data(), burst) != 0) std::abort();
        for (rte_mbuf* buffer : buffers_) {
            buffer->data_off += RTE_CACHE_LINE_SIZE - wire::ethernet_bytes - header_bytes;
            const std::span<std::byte> packet = packet_in(buffer);
            wire::store(packet.data() + packet.size(),
                        icrc_.copy_and_compute(packet, false, next_payload(*source_)));
            buffer->pkt_len = buffer->data_len =
                static_cast<std::uint16_t>(wire::ethernet_bytes + packet.size() + wire::icrc_bytes);
        }
        if (rte_eth_tx_burst(devices_.ids[0], 0, buffers_.data(), burst) != burst) std::abort();
    }

    void receive_burst() {
        if (rte_eth_rx_burst(devices_.ids[1], 0, buffers_.data(), burst) != burst) std::abort();
        for (rte_mbuf* buffer : buffers_) {
            const std::span<std::byte> packet = packet_in(buffer);
            if (icrc_.compute(packet, false) !=
                wire::load<std::uint32_t>(packet.data() + packet.size()))
                std::abort();
            std::memcpy(next_payload(*target_).data(), &packet[header_bytes], mtu_);
        }
        rte_pktmbuf_free_bulk(buffers_.data(), burst);
    }

    const Devices& devices_;
    const std::uint32_t mtu_;
    const wire::IcrcKernel& icrc_ = wire::icrc_kernel();
    std::unique_ptr<Memory> source_ = std::make_unique<Memory>();
    std::unique_ptr<Memory> target_ = std::make_unique<Memory>();
    std::uint32_t offset_ = 0;
    std::array<rte_mbuf*, burst> buffers_{};
};

void measure(std::uint32_t path_mtu) {
    const Eal eal(P_tmpdir, {});
    const Devices devices;
    const auto sender = std::make_unique<End>(devices, 0),
               receiver = std::make_unique<End>(devices, 1);
    sender->connect_to(*receiver, path_mtu);
    receiver->connect_to(*sender, path_mtu);
    BareLoops bare(devices, path_mtu);

    Spent by_links, by_bare_loops;
    double bits = 0;
    for (const Time end = monotonic_now() + std::chrono::seconds(1); monotonic_now() < end;) {
        play_links(*sender, *receiver, by_links);
        bare.play(by_bare_loops);
        bits += 8.0 * frames_per_round * path_mtu;
    }
    if (8.0 * static_cast<double>(receiver->engine.counters().bytes_mapped) != bits)
        throw Error(EIO, "the WRITEs did not arrive");
    for (const Time time :
         {by_links.sending, by_links.receiving, by_bare_loops.sending, by_bare_loops.receiving})
        std::printf("%.1f\n", bits / static_cast<double>(time.count()));
}

}  // namespace
}  // namespace uroce

int main(int argc, char** argv) {
    try {
        uroce::measure(
            static_cast<std::uint32_t>(uroce::whole_number(argc == 2 ? argv[1] : "").value()));
        return EXIT_SUCCESS;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "uroce-one-core PATH_MTU: %s\n", failure.what());
        return EXIT_FAILURE;
    }
}
