// Two connection managers, whose programs ask for anything while their messages are lost, repeated
// and damaged. In the end nothing may be left.
#include <deque>

#include "dpdk_app/cm/closed_listeners.hpp"
#include "roce_engine/management/manager.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t port = 7174;
constexpr std::size_t most_in_flight = 64;
constexpr unsigned most_timeouts = 100'000;

class Node final : public cm::IdsHost, public cm::DatagramSender {
public:
    Node(unsigned number, Input& input, const Time& now)
        : address(address_of(number)),
          manager(*this, *this,
                  {.max_path_mtu_bytes = 512U << number,
                   .address_count = 1,
                   .guid = number,
                   .addresses = {{{address}}}},
                  Randomness(number)),
          input_(input),
          now_(now),
          session_(manager.open_session()) {
        manager.remember_listeners_in(closed_listeners);
        for (abi::Handle& channel : channels_) channel = call(abi::CmCreateChannel{}).handle;
    }

    void send(const ManagementDatagram& datagram) override {
        if (sent.size() < most_in_flight) sent.push_back(datagram);
    }
    Reachability resolve(const AddressPair& /*pair*/) override {
        return input_.PickValueInArray({Reachability::resolved, Reachability::resolved,
                                        Reachability::pending, Reachability::unreachable});
    }
    void wake(abi::Handle channel) override {
        insist(awake_.insert(channel).second, "only an empty channel is woken");
    }
    void lull(abi::Handle channel) override {
        insist(awake_.erase(channel) == 1, "only a channel with events is lulled");
    }

    void listen() { ask(abi::CmListen{bind(port), input_.below(4)}); }

    void connect(const Gid& peer) {
        const abi::Handle id = bind(0);
        ask(abi::CmResolveAddress{id, address, {peer, port}, 100});
        ask(abi::CmResolveRoute{id});
        ask(abi::CmConnect{id, {.qpn = 0x20 + input_.below(4)}});
    }

    void answer_events() {
        for (const abi::Handle channel : channels_) {
            for (abi::CmEvent event; (event = call(abi::CmTakeEvent{channel})).id != 0;) {
                if (event.listener != 0) ids_.push_back(event.id);
                if (input_.below(4) != 3)
                    ask(abi::CmAccept{event.id, {.qpn = 0x30 + input_.below(4)}});
            }
        }
    }

    void ask_anything() {
        const abi::Handle id = input_.one_of(ids_);
        const abi::Handle channel = input_.one_of(channels_);
        const std::uint32_t deed = input_.below(12);
        if (deed == 0) ask(abi::CmDisconnect{id});
        if (deed == 1) ask(abi::CmDestroy{id});
        if (deed == 2) ask(abi::CmReject{id});
        if (deed == 3) ask(abi::CmAccept{id});
        if (deed == 4) ask(abi::CmNotify{id});
        if (deed == 5) ask(abi::CmMigrate{id, channel});
        if (deed == 6) ask(abi::CmQpAttributes{id, static_cast<abi::QpState>(input_.below(8))});
        if (deed == 7) ask(abi::CmSetOptions{id});
        if (deed == 8) ask(abi::CmJoin{id, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 224}});
        if (deed == 9) ask(abi::CmLeave{id});
        if (deed == 10) ask(abi::CmDestroyChannel{channel});
        if (deed == 11) ask(abi::CmListen{id});
    }

    void leave() { manager.close_session(session_, now_); }

    const Gid address;
    std::deque<ManagementDatagram> sent;
    cm::ClosedListeners closed_listeners;
    cm::Manager manager;

private:
    template <typename Request>
    typename Request::Reply call(const Request& request) {
        return manager.call(session_, request, now_).reply;
    }

    template <typename Request>
    typename Request::Reply ask(const Request& request) {
        return call(input_.below(8) == 7 ? input_.damaged(request, ids_) : request);
    }

    abi::Handle bind(std::uint16_t own_port) {
        const auto type =
            input_.PickValueInArray({abi::QpType::rc, abi::QpType::ud, abi::QpType::uc,
                                     abi::QpType::xrc_send, abi::QpType::xrc_receive});
        return ids_.emplace_back(
            ask(abi::CmBind{channels_[0], abi::CmPortSpace::ib, type, {}, {address, own_port}}).id);
    }

    Input& input_;
    const Time& now_;
    cm::Manager::SessionId session_;
    std::array<abi::Handle, 2> channels_{};
    std::vector<abi::Handle> ids_{0};
    std::set<abi::Handle> awake_;
};

void carry(Input& input, Node& from, Node& to, Time now) {
    if (from.sent.empty()) return;
    const std::uint32_t fate = input.below(8);
    const auto chosen = from.sent.begin() + (fate == 4 ? input.below(from.sent.size()) : 0);
    ManagementDatagram datagram = *chosen;
    if (fate != 5) from.sent.erase(chosen);
    if (fate == 7) return;
    if (fate >= 5) input.damage(datagram.mad);
    datagram.path = {.destination = input.below(16) == 15 ? address_of(3) : from.address};
    to.manager.handle(datagram, now);
}

void run(Input& input) {
    Time now = 1s;
    std::array<Node, 2> nodes{{{1, input, now}, {2, input, now}}};
    while (input.has_more()) {
        const std::uint32_t first = input.below(2);
        Node& node = nodes[first];
        Node& other = nodes[1 - first];
        const std::uint32_t deed = input.below(8);
        if (deed <= 2) carry(input, node, other, now);
        if (deed == 3) node.listen();
        if (deed == 4) node.connect(other.address);
        if (deed == 5) node.answer_events();
        if (deed == 6) node.ask_anything();
        if (deed == 7) node.manager.handle_timeout(now += 1ms * (1 << input.below(16)));
    }
    for (Node& node : nodes) {
        node.leave();
        for (unsigned timeouts = 0; node.manager.next_deadline() != never; ++timeouts) {
            insist(timeouts != most_timeouts, "timers come to an end");
            node.manager.handle_timeout(now = std::max(now, node.manager.next_deadline()));
        }
        insist(node.manager.id_count() == 0 && node.manager.connection_count() == 0,
               "nothing outlives its program for ever");
        insist(node.manager.listener_count() == 0 && !node.manager.is_disconnecting(),
               "the counts come back to zero");
    }
}

}  // namespace
}  // namespace uroce::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uroce::test::Input input(data, size);
    uroce::test::run(input);
    return 0;
}
