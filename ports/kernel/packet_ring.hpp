// An AF_PACKET socket, and the ring in which the kernel leaves the frames that its filter takes.
#pragma once

#include <linux/filter.h>
#include <linux/if_packet.h>

#include <span>
#include <vector>

#include "common/os/mapping.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {

class PacketRing {
public:
    struct Options {
        std::span<const sock_filter> filter;
        std::uint32_t longest_frame;
        std::uint32_t frames;
        bool has_virtio_headers;
    };

    PacketRing(unsigned interface, const Options& options);

    int socket() const { return socket_.get(); }
    // The oldest frame that has not been taken, or null.
    tpacket2_hdr* peek() const;
    void take() { ++taken_; }
    void release_taken();
    double fill() const;

    // On the control thread.
    std::uint64_t missed_frames();

private:
    tpacket2_hdr& slot(std::size_t ahead) const { return *slots_[(next_ + ahead) % slots_.size()]; }
    bool is_filled(std::size_t ahead) const;

    UniqueFd socket_;
    Mapping ring_;
    std::vector<tpacket2_hdr*> slots_;
    std::size_t next_ = 0;
    std::size_t taken_ = 0;
    std::uint64_t missed_ = 0;
};

}  // namespace uroce
