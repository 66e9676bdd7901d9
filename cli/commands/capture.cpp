#include <poll.h>
#include <sys/socket.h>

#include <iostream>

#include "cli/capture/output.hpp"
#include "cli/capture/pcapng.hpp"
#include "cli/capture/rings.hpp"
#include "cli/commands/commands.hpp"
#include "cli/link/connection.hpp"
#include "cli/system/waiting.hpp"
#include "common/os/signals.hpp"

namespace uroce::cli {
namespace {

using namespace std::chrono_literals;

// Waking us would cost the link a system call, so we look for frames this often.
constexpr std::chrono::milliseconds look_interval = 2ms;
// After a signal, a reader that takes nothing for this long is given up.
constexpr std::chrono::milliseconds patience_after_signal = 2s;
constexpr std::size_t batch_bytes = std::size_t{256} << 10;

UniqueFd watch_signals() {
    struct sigaction on_hangup {};
    ::sigaction(SIGHUP, nullptr, &on_hangup);
    const bool under_nohup = on_hangup.sa_handler == SIG_IGN;
    return under_nohup ? catch_signals({SIGINT, SIGTERM})
                       : catch_signals({SIGINT, SIGTERM, SIGHUP});
}

// Refuses before the output is created, or a FIFO's reader is waited for.
LinkConnection open_roce_link(const std::string& name) {
    LinkConnection link = LinkConnection::open(name);
    require_roce(link, "capture", "capture its TCP connections with tcpdump or tshark");
    return link;
}

// The rings fill until the connection ends.
CaptureRings start_capture(const LinkConnection& link, const CaptureOptions& options) {
    const auto answer = link.ask(abi::StartCapture{options.snap_bytes, options.buffer_mib}, {},
                                 LinkConnection::long_patience);
    if (!answer) throw unknown_link(link.name());
    if (answer->fds.empty()) throw Failure("link " + link.name() + " sent no capture buffer");
    return {answer->fds.front().get(), answer->reply};
}

class Capture {
public:
    Capture(const std::string& name, const CaptureOptions& options)
        : options_(options),
          link_(open_roce_link(name)),
          output_(options.output),
          statistics_{.start = std::chrono::system_clock::now()},
          rings_(start_capture(link_, options)),
          signals_(watch_signals()) {
        ::fcntl(signals_.get(), F_SETFL, O_NONBLOCK);
        output_.discard_old_contents();
        pcapng::append_header(output_.buffer(), name, options.snap_bytes);
    }

    void run() {
        std::cerr << "Capturing on link " + link_.name() + '\n';
        const std::string reason = follow_link();
        // The link stops copying now, however long the reader takes over the rest.
        ::shutdown(link_.socket(), SHUT_RDWR);
        statistics_.end = std::chrono::system_clock::now();
        rings_.look();
        const bool whole = !reader_has_gone_ && write_the_rest();
        std::cerr << std::to_string(statistics_.captured_frames) + " frames captured, " +
                         std::to_string(dropped_frames()) + " dropped; " + reason + '\n';
        if (dropped_frames() != 0)
            std::cerr << "To drop fewer, lower --snaplen, raise --buffer or write to a file\n";
        if (!whole && !reader_has_gone_)
            throw Failure("the capture is cut short, since its reader did not take the rest");
    }

private:
    bool has_enough() const {
        return options_.count != 0 && statistics_.captured_frames == options_.count;
    }

    // Frames that came after the last one wanted are not missing.
    std::uint64_t dropped_frames() const {
        return has_enough() ? dropped_between_frames_
                            : std::max(dropped_between_frames_, rings_.dropped_frames());
    }

    // Moves a batch from the rings to the output's buffer. False if there was nothing.
    bool convert_frames() {
        while (output_.buffer().size() < batch_bytes && !has_enough()) {
            const std::optional<abi::CaptureRecord> record = rings_.take(frame_);
            if (!record) break;
            pcapng::append_packet(output_.buffer(), *record, frame_);
            ++statistics_.captured_frames;
            dropped_between_frames_ += record->dropped_before;
        }
        return !output_.is_flushed();
    }

    // Returns why it ended.
    std::string follow_link() {
        const Clock::time_point started = Clock::now();
        while (true) {
            rings_.look();
            const bool busy = output_.is_flushed() && convert_frames();
            reader_has_gone_ = !output_.flush_some();
            const bool blocked = !output_.is_flushed();
            std::array<pollfd, 3> watched{{{signals_.get(), POLLIN, 0},
                                           {link_.socket(), POLLRDHUP, 0},
                                           {output_.fd(), blocked ? short{POLLOUT} : short{0}, 0}}};
            ::poll(watched.data(), watched.size(),
                   busy && !blocked ? 0 : static_cast<int>(look_interval.count()));
            reader_has_gone_ |= (watched[2].revents & (POLLERR | POLLHUP)) != 0;

            if (has_enough()) return "the count was reached";
            if (watched[0].revents != 0) return "stopped by a signal";
            if (reader_has_gone_) return "the reader has gone";
            if (watched[1].revents != 0) return "the link has gone";
            if (options_.seconds > 0 && seconds_since(started) >= options_.seconds)
                return "the time is up";
        }
    }

    bool write_the_rest() {
        do {
            if (!flush()) return false;
        } while (convert_frames());
        statistics_.dropped_frames = dropped_frames();
        pcapng::append_statistics(output_.buffer(), statistics_);
        return flush();
    }

    // Waits for the reader until a signal has made us impatient, or a second one has come.
    bool flush() {
        while (true) {
            reader_has_gone_ = !output_.flush_some();
            if (reader_has_gone_ || output_.is_flushed()) return !reader_has_gone_;
            for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;)
                ++signal_count_;
            std::array<pollfd, 2> watched{
                {{signals_.get(), POLLIN, 0}, {output_.fd(), POLLOUT, 0}}};
            const int timeout =
                signal_count_ == 0 ? -1 : static_cast<int>(patience_after_signal.count());
            if (signal_count_ > 1 || ::poll(watched.data(), watched.size(), timeout) == 0)
                return false;
        }
    }

    const CaptureOptions& options_;
    LinkConnection link_;
    CaptureOutput output_;
    pcapng::Statistics statistics_;
    CaptureRings rings_;
    UniqueFd signals_;
    std::string frame_;
    std::uint64_t dropped_between_frames_ = 0;
    unsigned signal_count_ = 0;
    bool reader_has_gone_ = false;
};

}  // namespace

int capture(const std::string& name, const CaptureOptions& options) {
    Capture(name, options).run();
    return 0;
}

}  // namespace uroce::cli
