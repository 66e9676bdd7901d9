// What the ports on a kernel interface have in common: how they transmit, and how they wake.
#pragma once

#include <sys/epoll.h>

#include "common/os/errors.hpp"
#include "ports/kernel/batches/batch_sender.hpp"
#include "ports/port.hpp"

namespace uroce {

struct InterfaceFacts {
    MacAddress mac;
    std::uint32_t mtu;
    unsigned receive_queues;
    std::span<const LinkAddress> addresses;
};

class SocketPort : public Port {
public:
    std::span<const Frame> receive() final {
        if (sender_->has_waiting()) sender_->send_waiting();
        return receive_burst();
    }
    std::span<Frame> transmit_buffers() final { return sender_->buffers(); }
    void transmit(std::size_t count) final { sender_->send(count); }
    int wake_descriptor() const final { return epoll_.get(); }
    Time prepare_to_block(bool wants_room, Time /*idle_for*/) final {
        if (sender_->has_waiting()) return Refusals::retry_interval;
        return wants_room ? Time{} : never;
    }

    // ---- On the control thread

    // Only while no thread is using the port.
    virtual void follow(const InterfaceFacts& facts) { sender_->follow(facts.mtu); }
    // The frames and batches that found no room.
    virtual std::uint64_t missed_frames() = 0;
    const BatchSender& sender() const { return *sender_; }

protected:
    explicit SocketPort(std::unique_ptr<BatchSender> sender)
        : Port(max_burst_frames), sender_(std::move(sender)) {}

    virtual std::span<const Frame> receive_burst() = 0;

    void watch(int socket) const {
        epoll_event interest{EPOLLIN, {.fd = socket}};
        if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &interest) != 0)
            throw_errno("watch a socket");
    }

private:
    std::unique_ptr<BatchSender> sender_;
    UniqueFd epoll_ = checked_fd(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set");
};

}  // namespace uroce
