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
    Node(sim::Network& network, const EngineConfig& config, std::uint32_t receive_bytes)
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

sim::Impairments random_impairments(Random& random) {
    if (random.chance(0.1)) return {};
    const auto fraction = [&] { return random.one_of({0.0, 0.0, 0.01, 0.05, 0.2}); };
    return {.drop = fraction(),
            .duplicate = fraction(),
            .reorder = fraction(),
            .corrupt = fraction(),
            .refuse = 4 * fraction(),
            .max_lateness = random.one_of<Time>({2us, 20us, 400us}),
            .straggle = fraction() / 2,
            .max_straggle = random.one_of<Time>({1ms, 10ms})};
}

class Simulation {
public:
    Simulation(std::uint64_t seed, const std::optional<sim::Impairments>& impairments)
        : random_(seed),
          network_(random_.bits()),
          impairments_(impairments.value_or(random_impairments(random_))),
          max_message_bytes_(random_.one_of({600U, 5000U, 5000U, 14000U})),
          congested_(random_.chance(0.4)),
          has_mishaps_(random_.chance(0.5)),
          selective_share_(random_.one_of({0.0, 0.5, 1.0})) {}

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
    struct Connection {
        End* a;
        End* b;
        abi::QpAttributes attributes;
    };

    std::uint32_t receive_bytes() const { return max_message_bytes_ + wire::grh_bytes; }
    bool loses() const { return impairments_.drop + impairments_.corrupt > 0; }
    bool shuffles() const {
        return impairments_.duplicate + impairments_.reorder + impairments_.straggle > 0;
    }

    void add_nodes() {
        network_.impairments = impairments_;
        network_.delay = random_.one_of<Time>({100ns, 1us, 20us});
        const unsigned count = random_.one_of({1, 2, 2, 2, 3});
        for (unsigned number = 1; number <= count; ++number) {
            EngineConfig config = config_for(number);
            config.loopback = count == 1;
            config.window_packets = random_.one_of({1, 2, 3, 8, 32, 256, 256});
            config.recovery = random_.chance(selective_share_) ? abi::Recovery::selective
                                                               : abi::Recovery::go_back_n;
            config.span_bytes = random_.one_of({4096U, 16384U, 1U << 20, config.span_bytes});
            config.seed = random_.bits();
            config.congestion.lossless = only_priority(0);
            config.congestion.dcqcn = DcqcnProfile{.least_rate = least_rate_kbps * 1e3};
            Node& node = nodes_.emplace_back(network_, config, receive_bytes());
            if (random_.chance(0.2))
                node.host.hold_quota = std::make_shared<HoldQuota>(random_.below(20000));
            // A program on another core sees completions in the middle of the engine's calls.
            node.host.memory.before_call = [this, &node] { poll(node); };
        }
        network_.filter = [this](const Engine& sender, const Bytes& frame) {
            check_frame(sender, frame);
            return true;
        };
        // Asking again for an address takes longer than all the retries of these short timeouts.
        require(network_.run_until([this] { return all_resolved(); }), "a neighbour was not found");
    }

    bool all_resolved() {
        bool all = true;
        for (Node& asker : nodes_) {
            for (const Node& node : nodes_) {
                for (const LinkAddress& address : node.host.engine.config().addresses) {
                    all &= asker.host.engine.resolve({.destination = address.gid},
                                                     network_.now()) == Reachability::resolved;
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
            return {qp, {&node.inboxes[Node::first_xrc], &node.inboxes[Node::first_xrc + 1]}};
        }
        if (shares) return {qp, {&node.inboxes[srq]}};
        return {qp, {&node.inboxes.emplace_back(node.host, qp.receives, 0, receive_bytes())}};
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
        // Our responder copes with 16 requests in flight, however few its program granted.
        attributes.responder_resources =
            random_.one_of<std::uint8_t>({attributes.initiator_depth, 1, 0});
        attributes.min_rnr_timer = random_.one_of<std::uint8_t>({1, 4, 11});
        attributes.timeout = random_.one_of<std::uint8_t>({6, 7});
        return attributes;
    }

    void add_connection() {
        const QpType type = random_.one_of(
            {QpType::rc, QpType::rc, QpType::rc, QpType::xrc_send, QpType::uc, QpType::ud});
        const std::size_t first = random_.below(nodes_.size());
        const std::size_t second = (first + (random_.chance(0.9) ? 1 : 0)) % nodes_.size();
        End& a = ends_.emplace_back(make_end(nodes_[first], type));
        End& b = ends_.emplace_back(
            make_end(nodes_[second], type == QpType::xrc_send ? QpType::xrc_receive : type));
        open(connections_.emplace_back(Connection{&a, &b, random_attributes()}));
    }

    void open(const Connection& connection) {
        const auto& [a, b, attributes] = connection;
        connect(a->qp, b->qp, attributes);
        const QpType type = a->qp.pair.type;
        Flow& forward = add_flow(*a, *b, attributes.path);
        if (type == QpType::xrc_send) return;
        Flow& reverse = add_flow(*b, *a, attributes.path);
        if (type != QpType::rc) return;
        forward.pair_with(reverse);
        reverse.pair_with(forward);
    }

    Flow& add_flow(End& from, End& to, abi::AddressVector path) {
        path.destination = to.qp.host.engine.config().addresses[path.source_index].gid;
        return flows_.emplace_back(
            random_,
            FlowSetup{from, to, path, random_.between(1, max_requests_per_flow), max_message_bytes_,
                      loses(), shuffles(), has_mishaps_ ? random_.one_of({0.0, 0.01, 0.1}) : 0});
    }

    void exchange() {
        const Time deadline = network_.now() + 2s;
        if (has_mishaps_) mishaps_left_ = random_.between(0, 6);
        while (!std::all_of(flows_.begin(), flows_.end(), std::mem_fn(&Flow::finished))) {
            require(network_.now() < deadline, "the work never finished");
            act();
            if (mishaps_left_ != 0 && random_.chance(0.2)) have_a_mishap();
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
        const bool is_sending = flow.from().is_sending();
        if (is_sending && qp.pair.state() == QpState::sqd) {
            qp.move_to(QpState::rts);
        } else if (is_sending && !flow.has_posted_all() && random_.chance(0.1)) {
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
        const std::uint32_t rate_kbps = least_rate_kbps * random_.below(4);
        limit_rate(flow.requester(), rate_kbps, random_.one_of({0U, 1U, 20000U}));
    }

    static void limit_rate(Qp& qp, std::uint32_t rate_kbps, std::uint32_t burst_bytes) {
        const abi::QpAttributes limit{.rate_limit_kbps = rate_kbps, .max_burst_bytes = burst_bytes};
        require(!qp.modify(limit, abi::qp_mask::rate_limit), "a limit was refused");
    }

    void have_a_mishap() {
        --mishaps_left_;
        // Work that has just been posted gets under way first.
        run_for(random_.up_to(3 * network_.delay));
        Flow& flow = flows_[random_.below(flows_.size())];
        if (random_.chance(0.2)) return flow.revoke_a_part();
        if (random_.chance(0.4)) return flow.take_memory_away();

        // A QP is stopped while it answers a READ, if one comes soon.
        run_for(100us, [this] { return find_answering_end().second != nullptr; });
        auto [connection, end] = find_answering_end();
        if (end == nullptr) {
            connection = &connections_[random_.below(connections_.size())];
            end = random_.one_of({connection->a, connection->b});
        }
        if (!connection->a->is_gone && !connection->b->is_gone) stop(*connection, *end);
    }

    std::pair<Connection*, End*> find_answering_end() {
        for (Connection& connection : connections_) {
            for (End* end : {connection.a, connection.b}) {
                FixedQueue<Reply>& replies = end->qp.pair.responder.replies;
                if (!end->has_stopped() && !replies.empty() && replies.front().reads_memory()) {
                    return {&connection, end};
                }
            }
        }
        return {};
    }

    void stop(Connection& connection, End& end) {
        if (end.qp.pair.state() == QpState::rts && random_.chance(0.6)) {
            // Paced answers are still under way when the request fails.
            limit_rate(end.qp, least_rate_kbps, 1);
            for (Flow& flow : flows_) {
                if (&flow.from() == &end) flow.post_with_bad_local_key();
            }
            return;
        }
        const std::uint32_t choice = random_.below(4);
        if (choice == 0) {
            end.has_cause_to_fail = true;
            end.qp.move_to(QpState::error);
            reuse_memory_of(end);
        } else if (choice == 1) {
            end.qp.host.engine.registry().remove(end.qp.pair);
            abandon(end);
        } else if (choice == 2 || !end.qp.pair.is_reliable()) {
            end.qp.move_to(QpState::reset);
            abandon(end);
        } else {
            reconnect(connection);
        }
    }

    // Only its PSNs tell a new connection from the old one, whose frames may still be on their way.
    void reconnect(Connection& connection) {
        for (End** end : {&connection.a, &connection.b}) {
            Qp& qp = (*end)->qp;
            qp.move_to(QpState::reset);
            qp.events.clear();
            abandon(**end);
            *end = &ends_.emplace_back(End{qp, (*end)->inboxes});
        }
        for (std::uint32_t* psn :
             {&connection.attributes.send_psn, &connection.attributes.receive_psn}) {
            *psn = (Psn(*psn) + 0x345678).value();
        }
        open(connection);
    }

    void abandon(End& end) {
        end.is_gone = true;
        for (Flow& flow : flows_) flow.abandon(end);
    }

    void reuse_memory_of(const End& end) {
        for (Flow& flow : flows_) {
            if (&flow.to() == &end) flow.reuse_targets();
        }
    }

    void run_for(Time duration, const std::function<bool()>& is_enough = {}) {
        const Time end = network_.now() + duration;
        do {
            // Bad luck alone must not use up a QP's retries, so that running out needs a cause.
            const bool spare_them = std::any_of(flows_.begin(), flows_.end(), [](const Flow& flow) {
                const RoceQp& qp = flow.requester().pair;
                return qp.is_reliable() && qp.recovery.retries_left() <= 4 &&
                       !flow.from().has_stopped() && !flow.to().has_stopped();
            });
            network_.impairments = spare_them ? sim::Impairments{} : impairments_;
            for (Node& node : nodes_) poll(node);
        } while (!(is_enough && is_enough()) && network_.step(end));
    }

    void poll(const Node& node) {
        // Reusing memory comes last, because the other CQ may hold earlier successes.
        std::vector<const End*> stopped;
        for (Cq* cq : node.cqs) {
            while (const auto completion = cq->poll()) {
                if (const End* end = check(node, *completion)) stopped.push_back(end);
            }
        }
        for (const End& end : ends_) {
            if (&end.qp.host == &node.host && !end.qp.events.empty()) stopped.push_back(&end);
        }
        for (const End* end : stopped) reuse_memory_of(*end);
    }

    // Returns the end whose program learns from the completion that its QP has stopped, if any.
    const End* check(const Node& node, const abi::Completion& completion) {
        const bool is_receive = completion.opcode >= abi::CompletionOpcode::receive;
        for (Flow& flow : flows_) {
            const End& end = is_receive ? flow.to() : flow.from();
            if (end.is_gone || &end.qp.host != &node.host || end.qp.number() != completion.qpn) {
                continue;
            }
            is_receive ? flow.check_receive(completion) : flow.check_send(completion);
            const bool is_fatal =
                completion.status != Status::success && (is_receive || end.qp.pair.is_reliable());
            return is_fatal ? &end : nullptr;
        }
        throw std::runtime_error("a completion names no QP");
    }

    void check_frame(const Engine& sender, const Bytes& frame) {
        wire::Packet packet;
        if (packet.parse(wire::EthernetFrame::parse(frame).value()) != wire::ParseResult::ok ||
            packet.opcode() == wire::cnp_opcode || packet.traits().is_response()) {
            return;
        }
        if (packet.opcode() == wire::report_opcode || packet.marks() != 0) {
            for (const Node& node : nodes_) {
                const EngineConfig& config = node.host.engine.config();
                require(config.is_selective() || (&node.host.engine != &sender &&
                                                  !config.index_of(packet.destination())),
                        "selective repeat was used on a link that does not have it");
            }
            return;
        }
        for (Flow& flow : flows_) {
            if (&flow.requester().host.engine == &sender && flow.from().is_sending() &&
                flow.responder().pair.number == packet.destination_qpn() &&
                flow.responder().host.engine.config().index_of(packet.destination())) {
                flow.check_packet(packet);
            }
        }
    }

    void check_end() const {
        for (const Flow& flow : flows_) flow.check_end();
        const bool has_overflowed = std::ranges::any_of(nodes_, [](const Node& node) {
            return node.host.engine.counters().selective_hold_overflows != 0;
        });
        for (const Node& node : nodes_) {
            const Engine& engine = node.host.engine;
            require(!engine.wants_to_transmit(), "an engine never fell silent");
            require(has_mishaps_ || node.host.hold_quota->used_bytes() == 0,
                    "packets were held for ever");
            require(loses() || shuffles() || impairments_.refuse > 0 || has_mishaps_ ||
                        has_overflowed || engine.counters().local_ack_timeout_err == 0,
                    "a request timed out on a perfect network");
        }
    }

    Random random_;
    sim::Network network_;
    const sim::Impairments impairments_;
    const std::uint32_t max_message_bytes_;
    const bool congested_;
    const bool has_mishaps_;        // work fails, memory goes away and QPs are stopped
    const double selective_share_;  // of the links
    std::uint32_t mishaps_left_ = 0;
    std::deque<Node> nodes_;
    std::deque<End> ends_;
    std::vector<Connection> connections_;
    std::deque<Flow> flows_;
};

}  // namespace

Outcome simulate(std::uint64_t seed, const std::optional<sim::Impairments>& impairments) {
    return Simulation(seed, impairments).run();
}

}  // namespace uroce::test
