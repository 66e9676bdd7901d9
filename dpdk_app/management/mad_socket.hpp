// The link's end of the socket that a program takes for a umad node.
//
// When a device goes, reading its node fails. At the end of a socket a read gives 0, which
// libibumad takes for a datagram, so a server would spin. But a read does fail if the other end
// closed with something unread, however it died. So the program's last message is only peeked at,
// and stays in the socket until the next has come.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "common/os/event_loop.hpp"
#include "common/os/message_socket.hpp"

namespace uroce {

class MadSocket {
public:
    // Beyond those that the socket itself holds.
    static constexpr std::size_t max_unread_records = 4096;

    // After each call of `on_ready`, call receive() until it fails, or else look_again().
    MadSocket(EventLoop& loop, UniqueFd socket, EventLoop::Handler on_ready);

    // Returns 0, EAGAIN, or another errno if the program has gone. A long message is cut short.
    int receive(SocketMessage& message);
    void look_again() { watch_.wait_for(events()); }

    // False if there is no room.
    bool send(std::span<const std::byte> record);

private:
    std::uint32_t events() const;
    bool is_hung_up() const;
    void discard_first();
    void send_backlog();

    std::deque<std::vector<std::byte>> backlog_;
    bool holds_message_ = false;
    Watch watch_;
};

}  // namespace uroce
