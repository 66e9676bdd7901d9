// The engine's objects, doorbells and timers.
#include "roce_engine/engine.hpp"

#include <cerrno>

#include "roce_engine/transport/qp_errors.hpp"
#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {
namespace {

constexpr std::uint32_t management_queue_datagrams = 512;
constexpr std::uint32_t most_waiting_cnps = 256;

// The lowest numbers have meanings of their own, and the highest is multicast.
constexpr std::uint32_t first_number = 0x11, number_count = mask_24_bits - first_number;

}  // namespace

// Numbers start at random, so that a restarted link does not answer its predecessor's peers.
Engine::Link::Link(EngineConfig link_config)
    : config(std::move(link_config)),
      directory(Randomness(config.seed, config.key_source)),
      last_number(static_cast<std::uint32_t>(std::mt19937_64(~config.seed)() % number_count)) {}

Engine::Engine(EngineConfig config, EngineHost& host)
    : Engine(std::make_shared<Link>(std::move(config)), host) {}

Engine::Engine(AnotherCoreOf link) : Engine(link.first.link_, link.first.host_) {}

Engine::Engine(std::shared_ptr<Link> link, EngineHost& host)
    : link_(std::move(link)),
      index_(core_count()),
      config_(link_->config),
      host_(host),
      directory_(link_->directory),
      core_(config_, directory_, index_),
      management_(index_ == 0 ? management_queue_datagrams : 1),
      cnps_(most_waiting_cnps),
      known_neighbour_generation_(core_.neighbours.generation()) {
    own_frames_.reserve(max_burst_frames);
    link_->engines.push_back(this);
    directory_.memory_lock.add_users(only_core(index_));
    handovers_.reserve(max_burst_frames);
}

std::uint32_t Engine::handle_doorbell(QueuePair& qp, Time now) {
    if (qp.state() != abi::QpState::error && qp.state() != abi::QpState::sqe) {
        if (qp.sends) core_.schedule(qp.requester_turn);
        return 0;
    }
    core_.now = now;
    const auto taken = [&qp] { return qp.sends.head() + qp.own_receives.work.head(); };
    const std::uint32_t taken_before = taken();
    if (qp.state() == abi::QpState::error) {
        enter_error(core_, qp);
    } else {
        requester::flush(core_, qp);
    }
    finish_call();
    return taken() - taken_before;
}

void Engine::handle_timeouts(Time now) {
    core_.now = now;
    handle_congestion_timeouts();
    while (Timer* timer = core_.timers.pop_expired(now)) {
        requester::handle_timeout(core_, static_cast<QpTimer*>(timer)->qp);
    }
    core_.neighbours.handle_timeout(now);
    finish_call();
}

Time Engine::next_deadline() const {
    return std::min({core_.timers.next_deadline(), core_.neighbours.next_deadline(),
                     core_.pacing_timers.next_deadline(), core_.pauses.next_deadline(),
                     core_.backpressure.next_deadline()});
}

void Engine::add(QueuePair& qp) {
    assert(directory_.qps.size() < abi::shares_of_a_link * abi::max_qps);
    qp.number = Qpn{directory_.qps.insert(qp, [this] { return next_number(); })};
    qp.serial = ++link_->last_serial;
    qp.core = static_cast<std::uint8_t>(static_cast<std::uint32_t>(qp.number) % core_count());
    for (CompletionQueue* cq : {qp.send_cq, qp.receive_cq}) {
        if (cq != nullptr) cq->add_users(only_core(qp.core));
    }
    if (qp.shared_receives != nullptr) qp.shared_receives->lock.add_users(only_core(qp.core));
    if (qp.type == abi::QpType::xrc_receive) link_->xrc_receivers.push_back(qp.among_xrc_receivers);
}

void Engine::add(ReceiveQueue& srq) {
    assert(directory_.srqs.size() < abi::shares_of_a_link * abi::max_srqs);
    srq.make_shared();
    srq.number = directory_.srqs.insert(srq, [this] { return next_number(); });
    if (srq.xrc_cq != nullptr) {
        srq.lock.add_users(first_cores(core_count()));
        srq.xrc_cq->add_users(first_cores(core_count()));
    }
}

void Engine::remove(QueuePair& qp) {
    assert(qp.multicast_groups == 0);
    responder::abandon_receive(qp);
    core_.forget_peer(qp);
    directory_.qps.erase(static_cast<std::uint32_t>(qp.number));
    qp.among_xrc_receivers.unlink();
    qp.requester_turn.unlink();
    qp.responder_turn.unlink();
    qp.timer.unlink();
    qp.pacing_timer.unlink();
}

// An XRC QP does not keep an SRQ alive, and may be in the middle of a message for it.
void Engine::remove(ReceiveQueue& srq) {
    directory_.srqs.erase(srq.number);
    if (srq.xrc_cq == nullptr) return;
    link_->xrc_receivers.for_each([&](const QpLink& receiver) {
        QueuePair& qp = receiver.qp;
        if (qp.responder.receive_source != &srq) return;
        qp.responder.receive_source = nullptr;
        Engine& owner = owner_of(qp);
        const std::optional<FatalRequest>& earlier = qp.responder.fatal_request;
        refuse_request(
            owner.core_, qp,
            {earlier ? earlier->psn : qp.responder.expected, wire::syndrome::invalid_request});
        owner.finish_call();
    });
}

std::optional<Refusal> Engine::modify(QueuePair& qp, const abi::QpAttributes& attributes,
                                      std::uint32_t mask, Time now) {
    Engine& owner = owner_of(qp);
    owner.core_.now = now;
    std::optional<Refusal> refusal = modify_qp(owner.core_, qp, attributes, mask);
    owner.finish_call();
    return refusal;
}

int Engine::attach(QueuePair& qp, const Gid& group) {
    if (qp.type != abi::QpType::ud || !is_multicast(group)) return EINVAL;
    std::vector<QueuePair*>& members = directory_.multicast_groups[group];
    if (std::find(members.begin(), members.end(), &qp) != members.end()) return 0;
    if (members.size() == abi::max_qps_per_multicast_group) return ENOMEM;
    if (members.empty()) host_.on_membership(group, true);
    members.push_back(&qp);
    ++qp.multicast_groups;
    return 0;
}

int Engine::detach(QueuePair& qp, const Gid& group) {
    const auto found = directory_.multicast_groups.find(group);
    if (found == directory_.multicast_groups.end() || std::erase(found->second, &qp) == 0) {
        return EINVAL;
    }
    if (found->second.empty()) {
        host_.on_membership(group, false);
        directory_.multicast_groups.erase(found);
    }
    --qp.multicast_groups;
    return 0;
}

void Engine::detach_from_all(QueuePair& qp) {
    for (auto group = directory_.multicast_groups.begin(); qp.multicast_groups != 0;) {
        detach(qp, Gid(group++->first));
    }
}

void Engine::send_management(const ManagementDatagram& datagram) {
    // The oldest wait for neighbours, who may be the inventions of a flood.
    if (management_.full()) management_.pop_front();
    management_.push_back(datagram);
    management_due_ = true;
}

Reachability Engine::resolve(const Gid& address, Time now) {
    return core_.neighbours.resolve(address, now).reachability;
}

Counters Engine::counters_of_all_cores() const {
    Counters total;
    for (const Engine* engine : link_->engines) total += engine->counters();
    return total;
}

void Engine::reconfigure(const EngineConfig& config) {
    config_ = config;
    for (Engine* engine : link_->engines) {
        engine->core_.neighbours.handle_new_config();
        engine->finish_call();
    }
}

void Engine::handle_port_up() {
    core_.neighbours.announce();
    for (Engine* engine : link_->engines) engine->core_.neighbours.forget_unreachable();
}

void Engine::finish_call() {
    settle(core_);
    if (known_neighbour_generation_ == core_.neighbours.generation()) return;
    known_neighbour_generation_ = core_.neighbours.generation();
    core_.ready.take_all(core_.resolving);
    management_due_ = !management_.empty();
    if (index_ == 0) host_.on_neighbours_changed();
}

std::uint32_t Engine::next_number() {
    link_->last_number = (link_->last_number + 1) % number_count;
    return first_number + link_->last_number;
}

}  // namespace uroce
