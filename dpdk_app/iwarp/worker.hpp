// One core of an iWARP link: the poll loop that joins TCP sockets, an engine and the doorbells.
#pragma once

#include <functional>
#include <unordered_map>

#include "dpdk_app/dataplane/core_loop.hpp"
#include "dpdk_app/iwarp/tcp.hpp"
#include "iwarp_engine/engine.hpp"
#include "verbs_core/cm/connector.hpp"

namespace uroce::iwarp {

// A socket whose stream has ended, on its way back to the control thread.
struct Ending {
    cm::ConnectionId connection;
    UniqueFd socket;
    Unsent unsent;
};

class Worker final : public CoreLoop {
public:
    Worker(Registry& registry, const std::vector<Doorbells*>& clients, bool pinned,
           std::function<void(Ending)> on_ending);

    bool turn() override;

    // ---- Between turns

    void open(cm::ConnectionId connection, UniqueFd socket, QueuePair& qp,
              const StreamSetup& setup);
    // For these two, the stream may have ended already.
    bool nudge(cm::ConnectionId connection);  // see Engine::nudge
    void close(cm::ConnectionId connection);
    const Counters& counters() const { return engine_.counters(); }

private:
    struct TcpStream : Stream {
        cm::ConnectionId connection{};
        UniqueFd socket;
        std::uint32_t tcp_segment_bytes = 0;
        Unsent unsent;
        bool hung_up = false;  // so no event follows the bytes that are left to read
        bool lost = false;
        QpLink<TcpStream> among_readers{*this};
    };

    bool may_block() const override { return !took_waking_; }
    Time prepare_to_block() override { return waiting_.empty() ? never : next_try_ - now_; }
    void resume(std::span<const epoll_event> events) override { note(events); }

    bool note(std::span<const epoll_event> events);
    bool receive();
    std::size_t read(TcpStream& stream);
    void note_readable(TcpStream& stream);
    bool try_waiting_again();
    bool transmit();
    void note_sending(TcpStream& stream, Unsent::Progress progress);
    void hand_back_ended();

    Engine engine_;
    std::function<void(Ending)> on_ending_;
    std::unordered_map<cm::ConnectionId, TcpStream> streams_;
    IntrusiveList<QpLink<TcpStream>> readable_;
    IntrusiveList<QpLink<TcpStream>> waiting_;
    Time next_try_{};
    // The last turn took an event that was meant to end the blocking after it.
    bool took_waking_ = false;
};

}  // namespace uroce::iwarp
