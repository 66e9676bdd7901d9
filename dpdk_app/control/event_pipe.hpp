// Carries fixed-size records to a client, which can poll, block or not as it likes. The NIC never
// blocks on it: what the pipe has no room for waits here. Any thread may push.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>
#include <climits>
#include <deque>
#include <mutex>
#include <vector>

#include "dpdk_app/system/errors.hpp"
#include "dpdk_app/system/event_loop.hpp"

namespace uroce {

template <typename Record>
class EventPipe {
public:
    static_assert(sizeof(Record) <= PIPE_BUF, "a record must be written whole or not at all");

    // `reader` receives the end to pass to the client.
    EventPipe(EventLoop& loop, UniqueFd& reader)
        : pipe_(
              loop, open_pipe(reader),
              [this] {
                  const std::scoped_lock lock(mutex_);
                  write_backlog();
              },
              0) {}

    void push(const Record& record) {
        const std::scoped_lock lock(mutex_);
        if (backlog_.empty() && write(record)) return;
        if (backlog_.empty()) pipe_.wait_for(EPOLLOUT);
        if (backlog_.size() < max_backlog) backlog_.push_back(record);
    }

    // Takes back the unread records that match.
    template <typename Predicate>
    void withdraw(Predicate&& matches) {
        const std::scoped_lock lock(mutex_);
        // In one read, so that a client that is reading too cannot get records out of order.
        int bytes = 0;
        ::ioctl(pipe_.fd(), FIONREAD, &bytes);
        if (bytes == 0 && backlog_.empty()) return;
        std::vector<Record> unread(static_cast<std::size_t>(bytes) / sizeof(Record));
        const ssize_t taken = ::read(pipe_.fd(), unread.data(), unread.size() * sizeof(Record));
        unread.resize(taken > 0 ? static_cast<std::size_t>(taken) / sizeof(Record) : 0);
        backlog_.insert(backlog_.begin(), unread.begin(), unread.end());
        std::erase_if(backlog_, matches);
        write_backlog();
    }

private:
    // More than a client can be owed unless it keeps arming and never reads.
    static constexpr std::size_t max_backlog = 1 << 20;

    // Opening the pipe again gives us flags of our own, and the right to read as well.
    static UniqueFd open_pipe(UniqueFd& reader) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make an event pipe");
        reader.reset(ends[0]);
        const UniqueFd writer(ends[1]);
        const std::string path = "/proc/self/fd/" + std::to_string(writer.get());
        return checked_fd(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC),
                          "make an event pipe");
    }

    bool write(const Record& record) { return ::write(pipe_.fd(), &record, sizeof record) > 0; }

    void write_backlog() {
        while (!backlog_.empty() && write(backlog_.front())) backlog_.pop_front();
        pipe_.wait_for(backlog_.empty() ? 0 : std::uint32_t{EPOLLOUT});
    }

    std::mutex mutex_;
    std::deque<Record> backlog_;
    Watch pipe_;
};

}  // namespace uroce
