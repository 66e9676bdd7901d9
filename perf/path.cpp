// A long, lossy or narrow path between two network namespaces, for kernels without netem. It makes
// a tap in each, prints "ready", and forwards frames between them until its input closes.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <span>
#include <string>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "common/os/unique_fd.hpp"
#include "path_direction.hpp"

namespace uroce::perf {
namespace {

// Waking for each frame would take a whole core, so frames move in rounds about this far apart.
constexpr Time round_interval = std::chrono::microseconds(100);
// A flood in one direction must not hold up the frames that are due.
constexpr int most_frames_in_a_round = 256;
// Frames wait here while we are off our core, and none may be lost.
constexpr int tap_queue_frames = 32000;

struct Options {
    std::array<std::string, 2> namespaces;
    std::string interface = "wire";
    PathSettings path;
    std::uint64_t seed = 1;
};

void describe_options(CLI::App& app, Options& options) {
    const CLI::Range fraction(0.0, 1.0);
    const auto add_milliseconds = [&](const char* flag, Time& time, const char* help) {
        const auto set = [&time](double count) {
            time = std::chrono::round<Time>(std::chrono::duration<double, std::milli>(count));
        };
        return app.add_option_function<double>(flag, set, help)->check(CLI::Range(0.0, 10'000.0));
    };
    PathSettings& path = options.path;
    app.add_option("namespaces", options.namespaces, "Two files such as /proc/PID/ns/net")
        ->required();
    app.add_option("--interface", options.interface, "The name of both taps")
        ->capture_default_str();
    add_milliseconds("--delay-ms", path.delay, "The delay, one way");
    app.add_option("--loss", path.loss, "The fraction of frames lost, apart from ARP's")
        ->check(fraction);
    app.add_option("--late", path.late_fraction, "The fraction of frames that others overtake")
        ->check(fraction)
        ->needs(add_milliseconds("--late-ms", path.late_by, "How much longer those take"));
    auto* rate = app.add_option("--mbps", path.megabits_per_second, "The bottleneck's rate")
                     ->check(CLI::Range(0.001, 100'000.0));
    auto* queue = app.add_option("--queue-bytes", path.queue_bytes, "Its drop-tail queue")
                      ->check(CLI::PositiveNumber);
    rate->needs(queue);
    queue->needs(rate);
    app.add_option("--mark-bytes", path.mark_above_bytes,
                   "Mark ECN-capable IPv4 packets that find more than this in the queue")
        ->check(CLI::NonNegativeNumber)
        ->needs(rate);
    app.add_option("--seed", options.seed, "Seeds the choice of frames");
}

// The tap offers no offloads, so the kernel hands over single frames with their checksums, as a
// wire would carry them. It is gone once the descriptor closes.
UniqueFd make_tap(const std::string& network_namespace, const std::string& name) {
    const UniqueFd place(::open(network_namespace.c_str(), O_RDONLY));
    if (!place || ::setns(place.get(), CLONE_NEWNET) != 0)
        throw_errno("enter " + network_namespace);
    UniqueFd tap = checked_fd(::open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun");
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    if (::ioctl(tap.get(), TUNSETIFF, &request) != 0) throw_errno("make the tap " + name);

    const UniqueFd control = checked_fd(::socket(AF_INET, SOCK_DGRAM, 0), "make a socket");
    request.ifr_qlen = tap_queue_frames;
    if (::ioctl(control.get(), SIOCSIFTXQLEN, &request) != 0) throw_errno("size the tap's queue");
    return tap;
}

// Returns how many frames it took.
int take_frames(int tap, PathDirection& direction) {
    static std::array<std::byte, 1 << 16> buffer;
    int count = 0;
    for (; count < most_frames_in_a_round; ++count) {
        const ssize_t length = ::read(tap, buffer.data(), buffer.size());
        if (length < 0 && errno == EAGAIN) break;
        if (length < 0) throw_errno("read a frame");
        direction.enter(std::span(buffer).first(length), monotonic_now());
    }
    return count;
}

void deliver_frames(PathDirection& direction, int tap) {
    direction.deliver_due(monotonic_now(), [tap](std::span<const std::byte> frame) {
        // EIO says that the interface is down.
        if (::write(tap, frame.data(), frame.size()) < 0 && errno != EIO)
            throw_errno("write a frame");
    });
}

// Sleeps until `end`, or until one of `taps` has a frame. Returns false once our input has closed.
bool sleep_until(Time end, const std::array<int, 2>& taps = {-1, -1}) {
    std::array<pollfd, 3> watched{
        {{STDIN_FILENO, POLLIN, 0}, {taps[0], POLLIN, 0}, {taps[1], POLLIN, 0}}};
    const timespec timeout = to_timespec(std::max(end - monotonic_now(), Time{}));
    if (::ppoll(watched.data(), watched.size(), &timeout, nullptr) < 0 && errno != EINTR)
        throw_errno("wait for frames");
    char ignored = 0;
    return watched[0].revents == 0 || ::read(STDIN_FILENO, &ignored, 1) > 0;
}

void forward(const Options& options) {
    const UniqueFd left = make_tap(options.namespaces[0], options.interface);
    const UniqueFd right = make_tap(options.namespaces[1], options.interface);
    Random seeds(options.seed);
    PathDirection rightward(options.path, seeds.bits());
    PathDirection leftward(options.path, seeds.bits());
    std::cout << "ready" << std::endl;

    for (bool wanted = true; wanted;) {
        const Time next_round = monotonic_now() + round_interval;
        const int taken =
            std::max(take_frames(left.get(), rightward), take_frames(right.get(), leftward));
        deliver_frames(rightward, right.get());
        deliver_frames(leftward, left.get());
        const Time due = std::min(rightward.next_due(), leftward.next_due());
        wanted = taken > 0 ? sleep_until(next_round)
                           : sleep_until(std::max(due, next_round), {left.get(), right.get()});
    }
}

}  // namespace
}  // namespace uroce::perf

int main(int argc, char** argv) try {
    CLI::App app("Joins two network namespaces by a path that is alike in both directions",
                 "uroce-path");
    uroce::perf::Options options;
    uroce::perf::describe_options(app, options);
    CLI11_PARSE(app, argc, argv);
    uroce::perf::forward(options);
    return EXIT_SUCCESS;
} catch (const std::exception& failure) {
    std::cerr << "uroce-path: " << failure.what() << '\n';
    return EXIT_FAILURE;
}
