// Finds a cable's other end, and finds it again whenever either end restarts.
//
// The end that comes first listens on a socket at the cable's path. It gives each newcomer fresh
// memory, so no frame outlives a connection, and the socket closing means that the other end is
// gone.
#pragma once

#include <optional>
#include <string>

#include "common/os/event_loop.hpp"
#include "ports/cable/cable_layout.hpp"

namespace uroce {

class CablePlug {
public:
    // Gets null when the other end has gone. It must let go of the previous connection.
    using Listener = std::function<void(const cable::Connection*)>;

    // If the other end is there, it is connected by the time this returns.
    CablePlug(EventLoop& loop, std::string path, Listener on_change);
    CablePlug(const CablePlug&) = delete;
    CablePlug& operator=(const CablePlug&) = delete;
    ~CablePlug();

private:
    void take_a_role();
    void handle_newcomer();
    void handle_peer();
    void receive_offer();
    void connect(cable::Connection connection);
    void lose_peer();

    EventLoop& loop_;
    std::string path_;
    Listener on_change_;
    Alarm retry_;
    std::optional<Watch> listener_;
    std::optional<Watch> peer_;
    std::optional<cable::Connection> connection_;
};

}  // namespace uroce
