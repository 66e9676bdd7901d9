#include "lab/beds/poller.hpp"

#include <fcntl.h>
#include <rte_lcore.h>
#include <sys/prctl.h>

#include <utility>

#include "common/os/clock.hpp"
#include "common/os/cores.hpp"
#include "common/os/errors.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;

// Link changes are seen between two stints.
constexpr Time longest_stint = 20ms;
constexpr Time longest_spin = 5us;
// A port that wakes this often can tell when it has been kept from running.
constexpr Time longest_nap = 1ms;
// A burst sits in the device's queue, where a pause no longer stops it. So on a NIC it is short.
constexpr std::uint32_t nic_slack_frames = 4, cable_slack_frames = 64;

std::uint64_t drops_of(Device& device) {
    std::uint64_t drops = 0;
    // A frame with a bad FCS is the link's fault, and not the tester's.
    for (const auto& [name, count] : device.counters())
        drops += name != "port_rcv_errors" ? count : 0;
    return drops;
}

}  // namespace

Poller::Socket::Socket(Poller& owner, const Plan& plan, unsigned number, PortSpec device_options)
    : index(number),
      owner_(owner),
      options_(std::move(device_options)),
      device_(open_device(options_, owner.loop_)),
      port_(*device_->queues().front()),
      tester(settings_for(plan)) {
    if (options_.kind == PortKind::vdev) {
        safe_absence_ =
            time_for(std::uint64_t{options_.receive_ring_frames} * plan.setup.payload_bytes,
                     plan.setup.rate(index));
    }
    known_drops_ = drops_of(*device_);
    set_wake_descriptor(port_.wake_descriptor());
    device_->start(*this);
}

Poller::Socket::~Socket() {
    device_->stop();
}

TesterPortSettings Poller::Socket::settings_for(const Plan& plan) {
    TesterPortSettings settings = plan.settings_of(index);
    settings.mac = device_->current_facts().mac.value_or(settings.mac);
    settings.paced_bits_per_second = settings.link_bits_per_second;
    const std::uint32_t frames =
        options_.kind == PortKind::pci ? nic_slack_frames : cable_slack_frames;
    settings.slack = time_for(frames * plan.setup.payload_bytes, settings.link_bits_per_second);
    return settings;
}

void Poller::Socket::set_wake_descriptor(int descriptor) {
    wake_.reset();
    if (descriptor < 0) return;
    wake_.emplace(
        owner_.loop_, checked_fd(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "watch a port"),
        [this] { owner_.work(); }, EPOLLIN | EPOLLET);
}

Observation Poller::Socket::observe() {
    const std::uint64_t drops = drops_of(*device_);
    tester.note_dropped(drops - std::exchange(known_drops_, drops));
    Observation seen = tester.observe();
    seen.port.up = up_;
    return seen;
}

// A port sends only once it has read every waiting frame, since one of them may be a pause.
bool Poller::Socket::turn(Time late_by) {
    tester.note_late(late_by);
    const std::span<const Frame> frames = port_.receive();
    const Time now = monotonic_now();
    if (!frames.empty()) {
        if (late_by > safe_absence_) tester.note_dropped(1);
        tester.handle_frames(frames, now);
        port_.release_received();
    }
    tester.handle_timeouts(now);
    if (!tester.wants_to_transmit() || (port_.has_backlog() && !tester.owes_pause())) {
        return !frames.empty();
    }
    const std::size_t count = tester.poll_frames(port_.transmit_buffers(), now);
    if (count != 0) port_.transmit(count);
    return !frames.empty() || count != 0;
}

Poller::Poller(std::optional<unsigned> core) : core_(core) {}

Poller::~Poller() {
    if (!thread_.joinable()) return;
    call([this](Socket&) { loop_.stop(); }).wait();
    thread_.join();
}

void Poller::add(const Plan& plan, unsigned port, const PortSpec& device_options) {
    sockets_.emplace_back(*this, plan, port, device_options);
}

void Poller::start() {
    thread_ = std::thread([this] { run(); });
}

void Poller::run() {
    ::pthread_setname_np(::pthread_self(), "uroce-tester");
    ::prctl(PR_SET_TIMERSLACK, 1);
    if (core_) pin_to_core(*core_);
    // DPDK gives a thread a cache of buffers only if it registers.
    const auto is_dpdk = [](const Socket& socket) {
        return socket.options_.kind != PortKind::cable;
    };
    const bool registered = std::ranges::any_of(sockets_, is_dpdk) && rte_thread_register() == 0;
    alarm_.ring_now();
    loop_.run();
    if (registered) rte_thread_unregister();
}

std::future<void> Poller::call(const std::function<void(Socket&)>& work) {
    call_ = std::packaged_task<void()>([this, work] {
        for (Socket& socket : sockets_) {
            socket.tester.handle_timeouts(monotonic_now());
            work(socket);
        }
    });
    std::future<void> done = call_.get_future();
    has_call_.store(true, std::memory_order_release);
    doorbell_.ring_now();
    return done;
}

void Poller::work() {
    for (Socket& socket : sockets_) socket.port_.resume();
    const Time began = monotonic_now();
    for (Time now = began;; now = monotonic_now()) {
        // Being woken takes a little time, which the ports' slack makes up for.
        const Time late_by = due_ != never && now - due_ > longest_nap / 10 ? now - due_ : Time{};
        due_ = now;
        bool busy = false;
        for (Socket& socket : sockets_) busy |= socket.turn(late_by);
        if (busy) worked_at_ = now;
        if (has_call_.load(std::memory_order_acquire)) {
            has_call_.store(false, std::memory_order_relaxed);
            std::exchange(call_, {})();
            return alarm_.ring_now();
        }
        if (now - began > longest_stint) return alarm_.ring_now();
        if (busy || core_) continue;
        if (const Time nap = prepare_to_sleep(now); nap > longest_spin)
            return alarm_.set(due_ = now + nap);
        for (Socket& socket : sockets_) socket.port_.resume();
    }
}

Time Poller::prepare_to_sleep(Time now) {
    Time nap = longest_nap;
    for (Socket& socket : sockets_) {
        nap = std::min(
            {nap, socket.tester.next_deadline() - now,
             socket.port_.prepare_to_block(socket.tester.wants_to_transmit(), now - worked_at_)});
    }
    return nap;
}

}  // namespace uroce::tester
