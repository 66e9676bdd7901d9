// The most that a cable can carry on this machine, in Gb/s: a sender and a receiver with no
// protocol, which only copy and checksum 64 KiB messages in 4 KiB frames, each on its own core.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "common/icrc/icrc.hpp"
#include "common/net/bytes.hpp"
#include "common/os/clock.hpp"
#include "common/os/cores.hpp"
#include "common/os/shared_memory.hpp"
#include "ports/cable/cable_port.hpp"
#include "roce_engine/wire/layout.hpp"

namespace uroce {
namespace {

using namespace wire;

constexpr std::size_t message_bytes = 65536, payload_bytes = max_path_mtu;
constexpr std::uint32_t covered_bytes = ipv4_bytes + udp_bytes + bth_bytes + payload_bytes;
constexpr std::uint32_t frame_bytes = ethernet_bytes + covered_bytes + icrc_bytes;

struct End {
    End(const SharedMemory& cable, unsigned side)
        : connection{Mapping::shared(cable.fd.get(), cable.mapping.size()), side, {}, {}} {
        port.plug(&connection);
    }

    std::byte* next_payload() { return &message[frames++ * payload_bytes % message_bytes]; }

    cable::Connection connection;
    CablePort port;
    std::uint64_t frames = 0;
    alignas(4096) std::array<std::byte, message_bytes> message{};
};

void send_burst(End& end) {
    const std::span<Frame> buffers = end.port.transmit_buffers();
    for (std::size_t i = 0; i != buffers.size(); ++i) {
        if (i + prefetch_distance < buffers.size())
            prefetch_ends<true>(buffers[i + prefetch_distance], frame_bytes);
        Frame& frame = buffers[i];
        std::byte* ip = frame.data + ethernet_bytes;
        store(ip + covered_bytes,
              icrc_kernel().copier(frame.bypass_cache)({ip, covered_bytes}, false,
                                                       {end.next_payload(), payload_bytes}));
        frame.length = frame_bytes;
    }
    end.port.transmit(buffers.size());
}

void receive_burst(End& end) {
    const std::span<const Frame> frames = end.port.receive();
    for (std::size_t i = 0; i != frames.size(); ++i) {
        if (i + prefetch_distance < frames.size())
            prefetch_ends<false>(frames[i + prefetch_distance], frame_bytes);
        const std::byte* ip = frames[i].data + ethernet_bytes;
        if (icrc_kernel().compute({ip, covered_bytes}, false) !=
            load<std::uint32_t>(ip + covered_bytes)) {
            std::abort();
        }
        std::memcpy(end.next_payload(), ip + covered_bytes - payload_bytes, payload_bytes);
    }
    if (!frames.empty()) end.port.release_received();
}

double measure(Time duration) {
    const std::vector<unsigned> cores = allowed_cores();
    const SharedMemory cable = SharedMemory::create("uroce-cable", sizeof(cable::Layout), true);
    const auto sender = std::make_unique<End>(cable, 0);
    const auto receiver = std::make_unique<End>(cable, 1);
    const std::jthread sending([&](const std::stop_token& stop) {
        pin_to_core(cores.back());
        while (!stop.stop_requested()) send_burst(*sender);
    });
    pin_to_core(cores.front());
    const Time start = monotonic_now();
    Time elapsed{};
    for (; elapsed < duration; elapsed = monotonic_now() - start) receive_burst(*receiver);
    return static_cast<double>(8 * payload_bytes * receiver->frames) /
           static_cast<double>(elapsed.count());
}

}  // namespace
}  // namespace uroce

int main() {
    try {
        std::printf("%.2f\n", uroce::measure(std::chrono::seconds(1)));
        return EXIT_SUCCESS;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "uroce-ceiling: %s\n", failure.what());
        return EXIT_FAILURE;
    }
}
