// The engine's beginning, its doorbells and its timers.
#include "roce_engine/engine.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t management_queue_datagrams = 512;

}  // namespace

Engine::Engine(EngineConfig config, EngineHost& host)
    : Engine(std::make_shared<Shared>(std::move(config)), host) {}

Engine::Engine(AnotherCoreOf link) : Engine(link.first.shared_, link.first.host_) {}

Engine::Engine(std::shared_ptr<Shared> shared, EngineHost& host)
    : shared_(std::move(shared)),
      host_(host),
      management_(index_ == 0 ? management_queue_datagrams : 1) {
    shared_->engines.push_back(this);
    own_frames_.reserve(max_burst_frames);
    handovers_.reserve(max_burst_frames);
}

std::uint32_t Engine::handle_doorbell(QueuePair& qp, Time now) {
    if (qp.state() != abi::QpState::error && qp.state() != abi::QpState::sqe) {
        if (qp.sends) scheduler_.schedule(as_roce(qp).requester.turn);
        return 0;
    }
    verbs_.now = now;
    return verbs_.flush_posted(qp);
}

void Engine::handle_timeouts(Time now) {
    if (now >= pauses_.next_deadline()) resume(pauses_.handle_timeout(now, link_counters()));
    handle_transmit_timeouts(now);
    requester_.handle_timeouts();
    router_.neighbours.handle_timeout(now);
    groups_.handle_timeout(now);
    finish_call();
}

void Engine::handle_transmit_timeouts(Time now) {
    verbs_.now = now;
    congestion_.handle_timeouts(scheduler_, now);
    selective_.handle_timeouts();
}

Time Engine::next_deadline() const {
    return std::min({requester_.next_deadline(), router_.neighbours.next_deadline(),
                     groups_.next_deadline(), congestion_.next_deadline(), pauses_.next_deadline(),
                     selective_.next_deadline()});
}

void Engine::resume(PrioritySet priorities) {
    if (priorities == 0) return;
    scheduler_.resume(priorities);
    management_.try_again();
}

void Engine::reconfigure(const EngineConfig& config) {
    config_ = config;
    for (Engine* engine : shared_->engines) {
        engine->router_.neighbours.handle_new_config();
        engine->finish_call();
    }
}

void Engine::handle_port_up() {
    router_.neighbours.announce();
    groups_.announce();
    for (Engine* engine : shared_->engines) engine->router_.neighbours.forget_unreachable();
}

void Engine::finish_call() {
    verbs_.settle();
    selective_.recycle_buffers();
    if (known_neighbour_generation_ == router_.neighbours.generation()) return;
    known_neighbour_generation_ = router_.neighbours.generation();
    scheduler_.handle_new_neighbours();
    management_.try_again();
    if (index_ == 0) host_.on_neighbours_changed();
}

}  // namespace uroce
