#include "tests/simulation/simulation.hpp"

#include "tests/simulation/flow.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using abi::QpState;
using abi::QpType;

constexpr std::uint32_t max_requests_per_flow = 32, max_connections = 8;

// Any slower, and paced READ responses would outlast these short timeouts.
constexpr std::uint32_t least_rate_kbps = 2'000'000;

// A host, and the queues that its QPs share.
struct Node {
    Node(lab::Network& network, const EngineConfig& config, std::uint32_t receive_bytes)
        : host(network, config) {
        constexpr std::uint32_t entries = 2 * max_connections * max_requests_per_flow;
        for (Cq*& cq : cqs) cq = &host.make_cq(entries);
        for (std::size_t i = 0; i != srqs.size(); ++i) {
            srqs[i] = &host.make_srq(entries / 2, i >= first_xrc ? cqs[0] : nullptr);
            inboxes.emplace_back(host, *srqs[i], srqs[i]->queue.number, receive_bytes);
        }
    }

    // Unreliable QPs have an SRQ apart, since their duplicates take receives meant for others.
    static constexpr std::size_t for_reliable = 0, for_unreliable = 1, first_xrc = 2;

    Host host;
    std::array<Cq*, 2> cqs{};
    std::array<Srq*, 4> srqs{};
    std::deque<Inbox> inboxes;  // those of `srqs` come first
};

lab::Impairments random_impairments(lab::Random& random) {
    if (random.chance(0.1)) return {};
    const auto fraction = [&] { return random.one_of({0.0, 0.0, 0.01, 0.05, 0.2}); };
    return {fraction(), fraction(),     fraction(),
            fraction(), 4 * fraction(), random.one_of<Time>({2us, 20us, 400us})};
}

class Simulation {
public:
    Simulation(std::uint64_t seed, const std::optional<lab::Impairments>& impairments)
        : random_(seed),
          network_(random_.bits()),
          impairments_(impairments.value_or(random_impairments(random_))),
          max_message_bytes_(random_.one_of({600U, 5000U, 5000U, 14000U})),
          congested_(random_.chance(0.4)) {}

    Outcome run() {
        Outcome outcome;
        try {
            add_nodes();
            for (unsigned left = random_.between(1, max_connections); left != 0; --left) {
                add_connection();
            }
            exchange();
            check_end();
        } catch (const std::runtime_error& error) {
            outcome.failure = error.what();
        }
        outcome.duration = network_.now();
        for (const Node& node : nodes_) {
            for (const auto& [name, count] : node.host.engine.counters().named()) {
                outcome.counters[name] += count;
            }
        }
        return outcome;
    }

private:
    struct End {
        Qp* qp;
        std::vector<Inbox*> inboxes;
    };

    std::uint32_t receive_bytes() const { return max_message_bytes_ + wire::grh_bytes; }
    bool loses() const { return impairments_.drop + impairments_.corrupt > 0; }
    bool shuffles() const { return impairments_.duplicate + impairments_.reorder > 0; }

    void add_nodes() {
        network_.impairments = impairments_;
        network_.delay = random_.one_of<Time>({100ns, 1us, 20us});
        const unsigned count = random_.one_of({1, 2, 2, 2, 3});
        for (unsigned number = 1; number <= count; ++number) {
            EngineConfig config = config_for(number);
            config.loopback = count == 1;
            config.window_packets = random_.one_of({1, 2, 3, 8, 32, 256, 256});
            config.seed = random_.bits();
            config.congestion.lossless = only_priority(0);
            config.congestion.dcqcn = DcqcnProfile{.least_rate = least_rate_kbps * 1e3};
            nodes_.emplace_back(network_, config, receive_bytes());
        }
        // Asking again for an address takes longer than all the retries of these short timeouts.
        require(network_.run_until([this] { return all_resolved(); }), "a neighbour was not found");
    }

    bool all_resolved() {
        bool all = true;
        for (Node& asker : nodes_) {
            for (const Node& node : nodes_) {
                for (const abi::LinkAddress& address : node.host.engine.config().addresses) {
                    all &= asker.host.engine.resolve(address.gid, network_.now()) ==
                           Reachability::resolved;
                }
            }
        }
        return all;
    }

    End make_end(Node& node, QpType type) {
        const bool reliable = type != QpType::uc && type != QpType::ud;
        const bool shares = type < QpType::xrc_send && random_.chance(0.3);
        const std::size_t srq = reliable ? Node::for_reliable : Node::for_unreliable;
        Qp& qp = node.host.make_qp(
            {type, node.cqs[random_.below(2)], node.cqs[random_.below(2)],
             shares ? node.srqs[srq] : nullptr,
             reliable ? random_.one_of({1U, 4U, 32U, 32U}) : max_requests_per_flow});
        if (type == QpType::xrc_receive) {
            return {&qp, {&node.inboxes[Node::first_xrc], &node.inboxes[Node::first_xrc + 1]}};
        }
        if (shares) return {&qp, {&node.inboxes[srq]}};
        return {&qp, {&node.inboxes.emplace_back(node.host, qp.receives, 0, receive_bytes())}};
    }

    abi::QpAttributes random_attributes() {
        const auto psn = [this] {
            const std::uint32_t edge =
                random_.one_of({0U, 0U, Psn::half_range, random_.below(mask_24_bits)});
            return (Psn(edge) - random_.below(60)).value();
        };
        abi::QpAttributes attributes = usual_attributes();
        attributes.path.source_index = random_.one_of<std::uint8_t>({0, 1});
        attributes.send_psn = psn();
        attributes.receive_psn = psn();
        attributes.path_mtu_bytes = wire::min_path_mtu << random_.below(5);
        attributes.initiator_depth = random_.one_of<std::uint8_t>({1, 2, 3, 16});
        attributes.responder_resources = attributes.initiator_depth;
        attributes.min_rnr_timer = random_.one_of<std::uint8_t>({1, 4, 11});
        attributes.timeout = random_.one_of<std::uint8_t>({6, 7});
        return attributes;
    }

    void add_connection() {
        const QpType type = random_.one_of(
            {QpType::rc, QpType::rc, QpType::rc, QpType::xrc_send, QpType::uc, QpType::ud});
        const std::size_t first = random_.below(nodes_.size());
        const std::size_t second = (first + (random_.chance(0.9) ? 1 : 0)) % nodes_.size();
        const End a = make_end(nodes_[first], type);
        const End b =
            make_end(nodes_[second], type == QpType::xrc_send ? QpType::xrc_receive : type);
        const abi::QpAttributes attributes = random_attributes();
        connect(*a.qp, *b.qp, attributes);

        Flow& forward = add_flow(a, b, attributes.path);
        if (type == QpType::xrc_send) return;
        Flow& reverse = add_flow(b, a, attributes.path);
        if (type != QpType::rc) return;
        forward.pair_with(reverse);
        reverse.pair_with(forward);
    }

    Flow& add_flow(const End& from, const End& to, abi::AddressVector path) {
        path.destination = to.qp->host.engine.config().addresses[path.source_index].gid;
        return flows_.emplace_back(random_, FlowSetup{*from.qp, *to.qp, to.inboxes, path,
                                                      random_.between(1, max_requests_per_flow),
                                                      max_message_bytes_, loses(), shuffles()});
    }

    void exchange() {
        const Time deadline = network_.now() + 2s;
        while (!std::all_of(flows_.begin(), flows_.end(), std::mem_fn(&Flow::finished))) {
            require(network_.now() < deadline, "the work never finished");
            act();
            run_for(random_.up_to(random_.one_of<Time>({1us, 10us, 100us})));
        }
        for (Node& node : nodes_) node.host.engine.handle_receive_fill(0);
        // What is still on its way must change nothing.
        run_for(20ms);
    }

    // What the programs do.
    void act() {
        Flow& flow = flows_[random_.below(flows_.size())];
        for (unsigned left = random_.one_of({1, 4, 32}); left != 0; --left) flow.post_another();
        if (congested_) congest(flow);
        Qp& qp = flow.requester();
        if (qp.pair.state() == QpState::sqd) {
            qp.move_to(QpState::rts);
        } else if (!flow.has_posted_all() && random_.chance(0.1)) {
            // Never later, when coming back from SQD would wake a QP that had wrongly stalled.
            qp.move_to(QpState::sqd);
        }
        for (Node& node : nodes_) {
            for (Inbox& inbox : node.inboxes) {
                if (random_.chance(0.3)) inbox.pay(random_);
            }
        }
    }

    // A filling ring sends CNPs, and then pauses.
    void congest(const Flow& flow) {
        for (Node& node : nodes_) {
            node.host.engine.handle_receive_fill(random_.one_of({0.0, 0.0, 0.0, 0.0, 0.3, 0.9}));
        }
        // Never later, when a new limit would wake a QP that had wrongly stalled.
        if (flow.has_posted_all() || flow.requester().pair.state() != QpState::rts) return;
        const abi::QpAttributes limit{.rate_limit_kbps = least_rate_kbps * random_.below(4),
                                      .max_burst_bytes = random_.one_of({0U, 1U, 20000U})};
        require(!flow.requester().modify(limit, abi::qp_mask::rate_limit), "a limit was refused");
    }

    void run_for(Time duration) {
        const Time end = network_.now() + duration;
        do {
            // Bad luck alone must not use up a QP's retries, so that running out is always a bug.
            const bool spare_them = std::any_of(flows_.begin(), flows_.end(), [](const Flow& flow) {
                const QueuePair& qp = flow.requester().pair;
                return qp.is_reliable() && qp.requester.retries_left <= 4;
            });
            network_.impairments = spare_them ? lab::Impairments{} : impairments_;
            for (Node& node : nodes_) {
                for (Cq* cq : node.cqs) {
                    while (const auto completion = cq->poll()) check(node, *completion);
                }
            }
        } while (network_.step(end));
    }

    void check(const Node& node, const abi::Completion& completion) {
        if (completion.status != Status::success) {
            throw std::runtime_error("a request ended with ibv_wc_status " +
                                     std::to_string(static_cast<int>(completion.status)));
        }
        const bool is_receive = completion.opcode >= abi::CompletionOpcode::receive;
        for (Flow& flow : flows_) {
            const Qp& qp = is_receive ? flow.responder() : flow.requester();
            if (&qp.host != &node.host || qp.number() != completion.qpn) continue;
            return is_receive ? flow.check_receive(completion) : flow.check_send(completion);
        }
        require(false, "a completion names no QP");
    }

    void check_end() const {
        for (const Flow& flow : flows_) {
            flow.check_end();
            require(flow.requester().events.empty() && flow.responder().events.empty(),
                    "a QP raised an event");
        }
        for (const Node& node : nodes_) {
            const Engine& engine = node.host.engine;
            require(!engine.wants_to_transmit(), "an engine never fell silent");
            require(loses() || shuffles() || impairments_.refuse > 0 ||
                        engine.counters().local_ack_timeout_err == 0,
                    "a request timed out on a perfect network");
        }
    }

    lab::Random random_;
    lab::Network network_;
    const lab::Impairments impairments_;
    const std::uint32_t max_message_bytes_;
    const bool congested_;
    std::deque<Node> nodes_;
    std::deque<Flow> flows_;
};

}  // namespace

Outcome simulate(std::uint64_t seed, const std::optional<lab::Impairments>& impairments) {
    return Simulation(seed, impairments).run();
}

}  // namespace uroce::test
