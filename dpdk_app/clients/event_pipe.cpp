#include "dpdk_app/clients/event_pipe.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <climits>
#include <vector>

#include "common/os/errors.hpp"

namespace uroce {
namespace {

// More than a client can be owed unless it keeps arming and never reads.
constexpr std::size_t max_backlog = 1 << 20;
// A write of this many goes in whole or not at all.
constexpr std::size_t events_per_write = PIPE_BUF / sizeof(abi::Event);
// A withdrawal reads and writes all that the pipe holds, so the pipe is kept short.
constexpr std::size_t events_in_pipe = 2 * events_per_write;

// Opening the pipe again gives us flags of our own, and the right to read as well.
UniqueFd open_pipe(UniqueFd& reader) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make an event pipe");
    reader.reset(ends[0]);
    const UniqueFd writer(ends[1]);
    ::fcntl(writer.get(), F_SETPIPE_SZ, events_in_pipe * sizeof(abi::Event));
    const std::string path = "/proc/self/fd/" + std::to_string(writer.get());
    return checked_fd(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC), "make an event pipe");
}

}  // namespace

EventPipe::EventPipe(EventLoop& loop, UniqueFd& reader)
    : pipe_(
          loop, open_pipe(reader),
          [this] {
              const std::scoped_lock lock(mutex_);
              write_backlog();
          },
          0) {}

void EventPipe::push(const abi::Event& event) {
    const std::scoped_lock lock(mutex_);
    if (backlog_.empty() && ::write(pipe_.fd(), &event, sizeof event) > 0) return;
    if (backlog_.empty()) pipe_.wait_for(EPOLLOUT);
    if (backlog_.size() < max_backlog) backlog_.push_back(event);
}

void EventPipe::withdraw(abi::Handle object) {
    const std::scoped_lock lock(mutex_);
    // In one read, so that a client that is reading too cannot get events out of order.
    int bytes = 0;
    ::ioctl(pipe_.fd(), FIONREAD, &bytes);
    if (bytes == 0 && backlog_.empty()) return;
    std::vector<abi::Event> unread(static_cast<std::size_t>(bytes) / sizeof(abi::Event));
    const ssize_t taken = ::read(pipe_.fd(), unread.data(), std::span(unread).size_bytes());
    unread.resize(taken > 0 ? static_cast<std::size_t>(taken) / sizeof(abi::Event) : 0);
    std::erase_if(unread, [object](const abi::Event& event) { return event.object == object; });

    // A long backlog is swept only now and then, and otherwise as it moves into the pipe.
    if (!backlog_.empty()) withdrawn_.insert(object);
    if (2 * withdrawn_.size() > backlog_.size()) {
        std::erase_if(backlog_, [this](const auto& event) { return is_withdrawn(event); });
        withdrawn_.clear();
    }
    const std::span rest = write(unread);
    backlog_.insert(backlog_.begin(), rest.begin(), rest.end());
    // The client must not find the pipe empty while events wait here.
    if (unread.empty()) return write_backlog();
    pipe_.wait_for(backlog_.empty() ? 0 : std::uint32_t{EPOLLOUT});
}

std::span<const abi::Event> EventPipe::write(std::span<const abi::Event> events) {
    while (!events.empty()) {
        const std::span part = events.first(std::min(events.size(), events_per_write));
        if (::write(pipe_.fd(), part.data(), part.size_bytes()) <= 0) break;
        events = events.subspan(part.size());
    }
    return events;
}

void EventPipe::write_backlog() {
    std::vector<abi::Event> next;
    while (!backlog_.empty()) {
        for (; !backlog_.empty() && next.size() != events_per_write; backlog_.pop_front()) {
            if (!is_withdrawn(backlog_.front())) next.push_back(backlog_.front());
        }
        if (!write(next).empty()) break;
        next.clear();
    }
    backlog_.insert(backlog_.begin(), next.begin(), next.end());
    if (backlog_.empty()) withdrawn_.clear();
    pipe_.wait_for(backlog_.empty() ? 0 : std::uint32_t{EPOLLOUT});
}

}  // namespace uroce
