#include "dpdk_app/monitoring/counter_files.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "dpdk_app/dataplane/dataplane.hpp"

namespace uroce {
namespace {

constexpr std::chrono::milliseconds lifespan{250};

// InfiniBand's own, which count data in words of four bytes.
struct PortCounter {
    const char* file;
    std::string_view source;
    std::uint64_t divisor = 1;
};

constexpr std::array<PortCounter, 6> port_counters{{
    {"counters/port_xmit_data", "port_xmit_bytes", 4},
    {"counters/port_rcv_data", "port_rcv_bytes", 4},
    {"counters/port_xmit_packets", "port_xmit_packets"},
    {"counters/port_rcv_packets", "port_rcv_packets"},
    {"counters/port_xmit_discards", "port_xmit_discards"},
    {"counters/port_rcv_errors", "port_rcv_errors"},
}};

}  // namespace

CounterFiles::CounterFiles(EventLoop& loop, Dataplane& dataplane, const Reporter& reporter,
                           std::string port_folder)
    : loop_(loop),
      dataplane_(dataplane),
      reporter_(reporter),
      port_folder_(std::move(port_folder)),
      alarm_(loop, [this] { refresh(); }) {
    refresh();
    // The connection manager counts on this thread, and a QP can fail with no frame moving.
    loop_.before_each_event = on_work_;
}

CounterFiles::~CounterFiles() {
    loop_.before_each_event = nullptr;
    dataplane_.tell_of_next_work(nullptr);
    dataplane_.call(dataplane_.all(), [] {});
}

// On any thread.
void CounterFiles::schedule() {
    if (!scheduled_.exchange(true)) alarm_.set(not_before_);
}

// It listens again before it reads, so that no work falls between the two.
void CounterFiles::refresh() {
    not_before_ = monotonic_now() + lifespan;
    scheduled_ = false;
    dataplane_.tell_of_next_work(&on_work_);
    try {
        write("hw_counters/lifespan", lifespan.count());
        for (const auto& [name, value] : reporter_.counters()) {
            write("hw_counters/" + name, value);
            for (const PortCounter& counter : port_counters) {
                if (counter.source == name) write(counter.file, value / counter.divisor);
            }
        }
        failing_ = false;
    } catch (const std::exception& error) {
        if (!std::exchange(failing_, true))
            spdlog::warn("the counter files are out of date: {}", error.what());
    }
}

// In place and in one step, so that a reader may keep the file open, as it may in /sys.
void CounterFiles::write(const std::string& file, std::uint64_t value) {
    const auto old = written_.find(file);
    if (old != written_.end() && old->second == value) return;
    const std::filesystem::path path = port_folder_ + '/' + file;
    if (old == written_.end()) std::filesystem::create_directories(path.parent_path());
    const std::string text = std::to_string(value) + '\n';
    const auto size = static_cast<ssize_t>(text.size());
    const bool fell = old != written_.end() && value < old->second;
    const UniqueFd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644));
    if (!fd || ::write(fd.get(), text.data(), text.size()) != size ||
        (fell && ::ftruncate(fd.get(), size) != 0)) {
        throw_errno("write " + path.string());
    }
    written_[file] = value;
}

}  // namespace uroce
