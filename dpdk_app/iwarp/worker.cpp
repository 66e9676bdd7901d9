#include "dpdk_app/iwarp/worker.hpp"

#include <sys/socket.h>

#include "common/os/clock.hpp"

namespace uroce::iwarp {
namespace {

// A turn ends when it has moved this much each way. A system call counts as a page.
constexpr std::size_t bytes_per_turn = 256 << 10, page_bytes = 4096;
constexpr Time time_between_tries = std::chrono::microseconds(50);

}  // namespace

Worker::Worker(Registry& registry, const std::vector<Doorbells*>& clients, bool pinned,
               std::function<void(Ending)> on_ending)
    : CoreLoop(registry.core_count(), clients, pinned),
      engine_(registry),
      on_ending_(std::move(on_ending)) {}

void Worker::open(cm::ConnectionId connection, UniqueFd socket, QueuePair& qp,
                  const StreamSetup& setup) {
    TcpStream& stream = streams_[connection];
    try {
        watch(socket.get(), EPOLLIN | EPOLLOUT | EPOLLRDHUP, &stream);
    } catch (...) {
        streams_.erase(connection);
        throw;
    }
    stream.connection = connection;
    stream.socket = std::move(socket);
    stream.tcp_segment_bytes = setup.tcp_segment_bytes;
    engine_.open(stream, qp, setup);
}

bool Worker::nudge(cm::ConnectionId connection) {
    const auto found = streams_.find(connection);
    return found != streams_.end() && engine_.nudge(found->second);
}

void Worker::close(cm::ConnectionId connection) {
    if (const auto found = streams_.find(connection); found != streams_.end())
        engine_.close(found->second, abi::QpFailure::none, monotonic_now());
}

bool Worker::turn() {
    now_ = monotonic_now();
    took_waking_ = false;
    bool worked = !streams_.empty() && note(take_events({}));
    worked |= receive();
    worked |= try_waiting_again();
    worked |= answer_doorbells(engine_);
    worked |= transmit();
    hand_back_ended();
    end_turn(worked, CoreMark::none);
    return worked;
}

bool Worker::note(std::span<const epoll_event> events) {
    bool any = false;
    for (const epoll_event& event : events) {
        auto* stream = static_cast<TcpStream*>(event.data.ptr);
        took_waking_ |= stream == nullptr;
        if (stream == nullptr) continue;
        any = true;
        stream->hung_up |= (event.events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
        if (stream->hung_up || (event.events & EPOLLIN) != 0) note_readable(*stream);
        if ((event.events & EPOLLOUT) != 0 && !stream->unsent.empty())
            note_sending(*stream, stream->unsent.send(stream->socket.get()));
    }
    return any;
}

// A stream that waits is read again when its wait is over.
void Worker::note_readable(TcpStream& stream) {
    if (!stream.among_readers.linked()) readable_.push_back(stream.among_readers);
}

bool Worker::receive() {
    if (readable_.empty()) return false;
    std::size_t work = 0;
    while (work < bytes_per_turn && !readable_.empty())
        work += page_bytes + read(readable_.pop_front().qp);
    idle_.note_frames();
    tell_news();
    return true;
}

// A read that leaves room has emptied the socket, and the next bytes will bring an event.
std::size_t Worker::read(TcpStream& stream) {
    if (!stream.is_open()) return 0;
    const std::span<std::byte> room = engine_.room_for(stream);
    const ssize_t result = ::recv(stream.socket.get(), room.data(), room.size(), 0);
    if (result <= 0) {
        if (result < 0 && errno == EAGAIN && !stream.lost) return 0;
        const bool lost = result < 0 || stream.lost;
        engine_.close(stream, lost ? abi::QpFailure::connection_lost : abi::QpFailure::none, now_);
        return 0;
    }
    const auto count = static_cast<std::size_t>(result);
    engine_.receive(stream, count, now_);
    idle_.note_burst(count / page_bytes, now_);
    if (stream.wait) {
        waiting_.push_back(stream.among_readers);
    } else if (count == room.size() || stream.hung_up) {
        note_readable(stream);
    }
    return count;
}

bool Worker::try_waiting_again() {
    if (waiting_.empty() || now_ < next_try_) return false;
    next_try_ = now_ + time_between_tries;
    IntrusiveList<QpLink<TcpStream>> tried;
    tried.take_all(waiting_);
    bool any = false;
    while (!tried.empty()) {
        QpLink<TcpStream>& link = tried.pop_front();
        any |= engine_.try_again(link.qp, now_);
        (link.qp.wait ? waiting_ : readable_).push_back(link);
    }
    return any || !readable_.empty();
}

bool Worker::transmit() {
    std::size_t work = 0;
    while (work < bytes_per_turn && engine_.next_to_transmit() != nullptr) {
        auto& stream = static_cast<TcpStream&>(*engine_.next_to_transmit());
        const Bytes bytes = engine_.transmit(stream, now_);
        note_sending(stream,
                     stream.unsent.send(stream.socket.get(), bytes,
                                        cuts_that_spare_trailers(bytes, stream.tcp_segment_bytes)));
        idle_.note_burst(bytes.size() / page_bytes, now_);
        work += page_bytes + bytes.size();
    }
    return work != 0;
}

// What the peer sent before a connection broke may say why, so that is read first.
void Worker::note_sending(TcpStream& stream, Unsent::Progress progress) {
    if (progress == Unsent::Progress::done) engine_.handle_taken(stream, now_);
    if (progress != Unsent::Progress::failed) return;
    stream.lost = errno != EPIPE;  // which follows an orderly close
    stream.hung_up = true;
    note_readable(stream);
}

void Worker::hand_back_ended() {
    while (Stream* ended = engine_.next_ended()) {
        auto& stream = static_cast<TcpStream&>(*ended);
        const cm::ConnectionId connection = stream.connection;
        stop_waking_on(stream.socket.get());
        stream.unsent.append(stream.farewell);
        on_ending_({connection, std::move(stream.socket), std::move(stream.unsent)});
        streams_.erase(connection);
    }
}

}  // namespace uroce::iwarp
