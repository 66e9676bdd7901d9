#include "switch_app/real_time_switch.hpp"

#include <fcntl.h>

#include <cstdio>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"

namespace uroce::switch_app {
namespace {

using namespace std::chrono_literals;

// A receiver that takes nothing for longer is treated as congested, and the clock goes on.
constexpr Time receiver_patience = 100ms;
// A nap costs more than a wait this short. Longer ones are rounded up, to serve frames in bursts.
constexpr Time longest_spin = 5us, shortest_nap = 50us;
// Signals and newcomers are seen between two stints.
constexpr Time longest_stint = 1ms;

// A step must not outlast a pause whose renewal is waiting in a ring.
Time longest_step_for(const sim::SwitchSettings& settings) {
    Time step = 4ms;
    for (const sim::PortSettings& port : settings.ports) {
        step =
            std::min(step, wire::pause_time(wire::longest_pause_quanta, port.bits_per_second) / 4);
    }
    return step;
}

}  // namespace

RealTimeSwitch::Socket::Socket(RealTimeSwitch& of, unsigned number, const Attachment& attachment)
    : owner(of),
      index(number),
      settings(of.model().settings().port(number)),
      device(open_device(attachment.device, of.loop_)),
      port(*device->queues().front()),
      station(port, settings, attachment.patient) {}

RealTimeSwitch::Socket::~Socket() {
    closing = true;
    device->stop();
}

void RealTimeSwitch::Socket::set_up(bool up) {
    if (closing || owner.model().is_up(index) == up) return;
    std::fprintf(stderr, "port %s is %s\n", settings.name.c_str(), up ? "up" : "down");
    if (!up) station.reset();
    owner.fabric_.set_up(index, up);
    owner.alarm_.ring_now();
}

void RealTimeSwitch::Socket::while_paused(const std::function<void()>& work) {
    station.reset();
    work();
}

void RealTimeSwitch::Socket::set_wake_descriptor(int descriptor) {
    wake.reset();
    if (descriptor < 0) return;
    wake.emplace(
        owner.loop_, checked_fd(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "watch a port"),
        [this] { owner.work(); }, EPOLLIN | EPOLLET);
}

RealTimeSwitch::RealTimeSwitch(const SwitchOptions& options, EventLoop& loop)
    : loop_(loop),
      fabric_(options.settings,
              sim::Topology::star(static_cast<unsigned>(options.attachments.size())), options.seed),
      longest_step_(longest_step_for(options.settings)),
      alarm_(loop, [this] { work(); }),
      last_turn_(monotonic_now()) {
    for (const Attachment& attachment : options.attachments) {
        const auto index = static_cast<unsigned>(sockets_.size());
        try {
            Socket& socket = sockets_.emplace_back(*this, index, attachment);
            fabric_.attach(index, socket.station);
            fabric_.set_up(index, false);
            socket.set_wake_descriptor(socket.port.wake_descriptor());
            socket.device->start(socket);
        } catch (const Error& error) {
            throw Error(error.number(), attachment.origin + error.what());
        }
    }
    alarm_.ring_now();
}

Device::Counters RealTimeSwitch::device_counters(unsigned port) {
    Device::Counters counters = sockets_[port].device->counters();
    counters.emplace_back("ignored_pauses", sockets_[port].station.ignored_pauses());
    return counters;
}

void RealTimeSwitch::work() {
    const Time end = monotonic_now() + longest_stint;
    Time now{}, nap{};
    do {
        for (Socket& socket : sockets_) socket.port.resume();
        turn(now = monotonic_now());
        nap = prepare_to_sleep(now);
    } while (nap <= longest_spin && now < end);
    alarm_.set(nap == never ? never
                            : now + (nap <= longest_spin ? 0us : std::max(nap, shortest_nap)));
}

void RealTimeSwitch::turn(Time now) {
    // A watchdog's polls keep their beat through a lull.
    if (idle_) fabric_.run_for(now - last_turn_);
    const Time elapsed = idle_ ? Time{} : now - last_turn_;
    const Time step = waiting_for_receiver_ ? Time{} : std::min(elapsed, longest_step_);
    lost_time_ += elapsed - step;
    last_turn_ = now;

    for (Socket& socket : sockets_) {
        if (model().is_up(socket.index)) socket.station.look_for_frames();
        if (socket.station.wants_to_transmit()) socket.active_at = now;
    }
    fabric_.run_for(step);
    waiting_for_receiver_ = false;
    for (Socket& socket : sockets_) serve(socket, now);
    idle_ = fabric_.next_event() == never;
}

void RealTimeSwitch::serve(Socket& socket, Time now) {
    if (socket.station.flush() != 0 || !socket.station.has_unflushed()) socket.stuck_since = never;
    if (socket.station.has_unflushed()) socket.stuck_since = std::min(socket.stuck_since, now);
    const bool given_up = socket.stuck_since <= now - receiver_patience;
    waiting_for_receiver_ |= socket.station.has_unflushed() && !given_up;
    fabric_.hold(socket.index, given_up);

    if (socket.station.ignored_pauses() != 0 && !std::exchange(socket.warned, true)) {
        std::fprintf(stderr,
                     "port %s sends in spite of pauses; check its link's --pfc and --speed\n",
                     socket.settings.name.c_str());
    }
}

Time RealTimeSwitch::prepare_to_sleep(Time now) {
    Time nap = idle_ ? never : std::min(fabric_.next_event() - fabric_.now(), longest_step_ / 2);
    if (waiting_for_receiver_) nap = longest_stint;
    if (nap <= longest_spin) return nap;
    for (Socket& socket : sockets_) {
        if (!model().is_up(socket.index)) continue;
        const bool wants_room = socket.station.has_unflushed();
        if (!socket.station.has_unread()) {
            nap = std::min(nap, socket.port.prepare_to_block(wants_room, now - socket.active_at));
        } else if (wants_room) {
            nap = std::min(nap, shortest_nap);  // a port with frames waiting cannot block
        }
    }
    return nap;
}

}  // namespace uroce::switch_app
