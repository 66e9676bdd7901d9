// The RoCE packets of a kernel interface, through ordinary UDP sockets, which need no privilege.
// What a socket tells of each datagram is made into a frame again, so that the engine, captures and
// faults see what they would on any other port.
#pragma once

#include <vector>

#include "common/net/port_spec.hpp"
#include "ports/kernel/batches/cutter.hpp"
#include "ports/kernel/socket_port.hpp"

namespace uroce {

class UdpPort final : public SocketPort {
public:
    UdpPort(unsigned interface, const PortSpec& spec);

    // The payload that is sure to fit a socket, in which all of a flow's packets wait.
    std::uint32_t window_bytes() const;

    void follow(const InterfaceFacts& facts) override;
    std::uint64_t missed_frames() override;
    void release_received() override {}
    double receive_fill() override;

private:
    // The kernel spreads flows over the sockets. Each has its own buffer, which on an untuned host
    // holds only one QP's window.
    static constexpr unsigned sockets_per_family = 8;
    static constexpr unsigned most_datagrams = 32;

    struct alignas(64) Datagram {
        SocketAddress from;
        alignas(cmsghdr) std::array<std::byte, 128> control;
        iovec piece;
        std::array<std::byte, UINT16_MAX> bytes;
    };

    std::span<const Frame> receive_burst() override;
    bool read_datagrams();
    ReceivedBatch unwrap(mmsghdr& message);

    std::vector<UniqueFd> sockets_;
    std::uint32_t buffer_bytes_ = 0;
    MacAddress mac_{};

    std::array<epoll_event, 2 * sockets_per_family> events_{};
    std::span<const epoll_event> unread_sockets_;
    int socket_ = -1;  // that was read last
    bool socket_has_more_ = false;
    unsigned datagrams_to_read_ = most_datagrams;

    // Only the pages that datagrams reach are touched.
    std::unique_ptr<std::array<Datagram, most_datagrams>> datagrams_ =
        std::make_unique_for_overwrite<std::array<Datagram, most_datagrams>>();
    std::array<mmsghdr, most_datagrams> messages_{};
    std::span<mmsghdr> uncut_;
    Envelope::Bytes envelope_{};
    std::optional<ReceivedBatch> batch_;
    Cutter cutter_{Cutter::Ids::of_any_sender};
};

}  // namespace uroce
