// The `counters` and `hw_counters` folders of the sysfs-like tree.
#pragma once

#include <atomic>
#include <map>

#include "common/os/event_loop.hpp"
#include "dpdk_app/control/report.hpp"

namespace uroce {

class Dataplane;

// Nothing tells us that a file is about to be read, so they are rewritten soon after the link has
// done anything. An idle link has no timer running.
class CounterFiles {
public:
    CounterFiles(EventLoop& loop, Dataplane& dataplane, const Reporter& reporter,
                 std::string port_folder);
    CounterFiles(const CounterFiles&) = delete;
    CounterFiles& operator=(const CounterFiles&) = delete;
    ~CounterFiles();

private:
    void schedule();
    void refresh();
    void write(const std::string& file, std::uint64_t value);

    EventLoop& loop_;
    Dataplane& dataplane_;
    const Reporter& reporter_;
    std::string port_folder_;
    std::map<std::string, std::uint64_t> written_;
    bool failing_ = false;
    std::atomic<bool> scheduled_ = false;
    std::atomic<Time> not_before_{};
    Alarm alarm_;
    std::function<void()> on_work_ = [this] { schedule(); };
};

}  // namespace uroce
