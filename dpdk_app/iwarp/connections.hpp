// iWARP's connector: the life of a TCP socket on the control thread, before its stream begins and
// after that has ended. An id's port is a TCP port of the kernel's.
#pragma once

#include <set>

#include "dpdk_app/clients/quota.hpp"
#include "dpdk_app/iwarp/dataplane.hpp"

namespace uroce::iwarp {

class Connections final : public cm::Connector {
public:
    struct Setup {
        unsigned interface;  // the only one that its sockets use
        bool wants_crc;
        std::function<const Caller&(abi::Handle session)> caller_of;
    };

    Connections(Setup setup, cm::ConnectorUser& user, const abi::LinkInfo& link,
                TcpDataplane& dataplane, EventLoop& loop);
    Connections(const Connections&) = delete;
    Connections& operator=(const Connections&) = delete;
    ~Connections() = default;

    std::size_t size() const { return connections_.size(); }
    NamedCounters counters() const;

private:
    // Not siw's ECONNRESET, which in an answer tells the provider that the link itself has gone.
    static constexpr int peer_has_left = ECONNABORTED;

    enum class State : std::uint8_t {
        // The responder's
        awaiting_request,
        awaiting_listener,  // which has no room for the request yet
        awaiting_program,
        abandoned,  // by the peer, before the program answered
        // The initiator's
        dialling,
        awaiting_redial,
        awaiting_reply,
        // Either's
        open,
        closing,
        draining,  // it has sent all, and waits for the peer to close too
    };

    struct Port {
        std::shared_ptr<Account> account;
        Charge charge;
        UniqueFd bound;
        std::optional<Watch> listening;
        std::set<std::pair<Time, cm::ConnectionId>> strangers;  // whom no id stands for yet
    };

    struct Connection {
        cm::ConnectionId id;
        State state;
        Charge charge;
        Time began_at;
        Time deadline = never;
        abi::Handle owner = 0;
        abi::Handle listener = 0;  // while it is a stranger
        std::optional<Watch> socket;
        abi::CmAddress own{};
        abi::CmAddress peer{};
        abi::CmOptions options{};
        Greeting request{};
        std::optional<GreetingReader> reader;
        Qpn qp{};
        std::uint64_t qp_serial = 0;
        unsigned core = 0;
        std::size_t nudges = 0;
        Unsent unsent;
    };

    // connections.cpp
    int bind(const cm::PortClaim& claim) override;
    void unbind(abi::Handle owner) override;
    bool belongs_to(cm::ConnectionId id, abi::Handle owner) const override;
    int note_first_packet(cm::ConnectionId /*id*/) override { return 0; }
    void disconnect(cm::ConnectionId id, Time now) override;
    void release(cm::ConnectionId id, Time now) override;
    std::optional<abi::CmQpChange> qp_change(cm::ConnectionId id, abi::QpState state,
                                             abi::QpType type,
                                             const abi::CmOptions& options) const override;

    Connection& add(State state, Charge charge);
    void remove(Connection& connection);
    void watch(Connection& connection, UniqueFd socket, std::uint32_t events);
    void enter(Connection& connection, State state, Time deadline);
    void handle_event(Connection& connection);
    void handle_timeouts();
    void handle_timeout(Connection& connection);
    bool choose_qp(Connection& connection, std::uint32_t number) const;
    int open(Connection& connection, const Terms& terms, const Greeting* reply,
             abi::CmParameters told);
    void nudge(Connection& connection);
    void handle_ending(Ending ending);
    void close(Connection& connection, Bytes farewell = {});
    void go_on_closing(Connection& connection);

    // responder.cpp
    int listen(abi::Handle owner, const abi::CmOptions& options) override;
    int accept(cm::ConnectionId id, const abi::CmParameters& parameters, Time now) override;
    int reject(cm::ConnectionId id, std::uint16_t reason, const abi::CmParameters& parameters,
               Time now) override;
    void take_stranger(abi::Handle listener);
    bool drop_silent_stranger(const Port& port);
    void resume_listening();
    void read_request(Connection& connection);
    void offer(Connection& connection);
    void forget_stranger(Connection& connection);
    void turn_away(Connection& connection, const abi::CmParameters& parameters = {});

    // initiator.cpp
    int connect(const cm::OutgoingRequest& outgoing, Time now, cm::ConnectionId& id) override;
    int dial(Connection& connection);
    void send_request(Connection& connection);
    void read_reply(Connection& connection);
    void fail(Connection& connection, int error, const abi::CmParameters& told = {},
              Bytes farewell = {});

    const Setup setup_;
    cm::ConnectorUser& user_;
    const abi::LinkInfo& link_;
    TcpDataplane& dataplane_;
    EventLoop& loop_;
    std::unordered_map<abi::Handle, Port> ports_;
    std::unordered_map<cm::ConnectionId, Connection> connections_;
    cm::ConnectionId last_id_ = 0;
    std::set<std::pair<Time, cm::ConnectionId>> deadlines_;
    Alarm timeout_;
    std::vector<abi::Handle> paused_listeners_;
    Alarm end_of_pause_;

    std::uint64_t established_ = 0, rejects_sent_ = 0, timeouts_ = 0, requests_dropped_ = 0,
                  malformed_ = 0;
};

}  // namespace uroce::iwarp
