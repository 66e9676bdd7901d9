// The InfiniBand connection manager's state machine, which is RoCE's connector.
//
//   active:   req_sent ──REP──▶ rep_received ──confirm──▶ established
//   passive:  req_received ──accept──▶ rep_sent ──RTU──▶ established
//   either:   established ──disconnect──▶ dreq_sent ──DREP or DREQ──▶ time_wait ──▶ finished
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/base/random.hpp"
#include "roce_engine/management/connection.hpp"
#include "verbs_core/cm/connector.hpp"

namespace uroce::cm {

inline constexpr std::size_t max_connections = std::size_t{abi::shares_of_a_link} * abi::max_cm_ids;
inline constexpr std::size_t max_finished_connections = 1U << 16;

struct Counters {
    std::uint64_t connections_established = 0;
    std::uint64_t rejects_sent = 0;
    std::uint64_t retransmits = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t duplicates = 0;
    std::uint64_t requests_dropped = 0;
    std::uint64_t malformed = 0;

    std::vector<std::pair<const char*, std::uint64_t>> named() const;
};

class DatagramSender {
public:
    virtual void send(const ManagementDatagram& datagram) = 0;

protected:
    ~DatagramSender() = default;
};

class Connections final : public Connector {
public:
    // `link` must outlive this.
    Connections(ConnectorUser& user, DatagramSender& sender, const abi::LinkInfo& link,
                const Randomness& random)
        : user_(user), sender_(sender), link_(link), random_(random) {}

    int connect(const OutgoingRequest& outgoing, Time now, ConnectionId& id) override;
    bool belongs_to(ConnectionId id, abi::Handle owner) const override;
    int accept(ConnectionId id, const abi::CmParameters& parameters, Time now) override;
    int reject(ConnectionId id, std::uint16_t reason, const abi::CmParameters& parameters,
               Time now) override;
    int note_first_packet(ConnectionId id) override;
    void disconnect(ConnectionId id, Time now) override;
    void release(ConnectionId id, Time now) override;
    // In qp_attributes.cpp.
    std::optional<abi::CmQpChange> qp_change(ConnectionId id, abi::QpState state, abi::QpType type,
                                             const abi::CmOptions& options) const override;

    void handle(const ManagementDatagram& datagram, Time now);
    void handle_timeout(Time now);
    Time next_deadline() const { return deadlines_.empty() ? never : deadlines_.begin()->first; }

    // Null once the connection is finished.
    const Connection* find(ConnectionId id) const;
    std::size_t size() const { return connections_.size(); }
    // Whether any DREQ is unanswered.
    bool is_disconnecting() const { return disconnecting_count_ != 0; }
    const Counters& counters() const { return counters_; }

private:
    // A number means something only together with the address that it came from.
    using PeerKey = std::pair<Gid, std::uint32_t>;

    struct Arrival {
        abi::AddressVector reply_path;
        std::uint64_t transaction;
        Time now;
    };

    // connections.cpp: what our own side starts, and the changes of state.
    Connection* owned(ConnectionId id);
    Connection draft(State state, const abi::AddressVector& path);
    void confirm(Connection& connection, Time now);
    void send_rej(Connection& connection, Rej rej, Time now);
    void send_sidr_rep(Connection& connection, SidrRep rep, Time now);
    void send_once(Connection& connection, const Message& message);
    void send_until_answered(Connection& connection, const Message& message, Time now);
    void repeat(const Connection& connection, bool after_silence = false);
    void expire(Connection& connection, Time now);
    void raise(const Connection& connection, abi::CmEventType type, int status = 0,
               const abi::CmParameters& parameters = {});
    void establish(Connection& connection, const abi::CmParameters& parameters = {});
    void enter_time_wait(Connection& connection, Time now);
    // May destroy the connection.
    void finish(Connection& connection, Time now);
    void forget_remote_qp(Connection& connection);
    void erase(Connection& connection);
    void set_deadline(Connection& connection, Time deadline);

    // arrivals.cpp: what the peer's messages do.
    void on(const Req& req, const Arrival& arrival);
    void on(const Mra& mra, const Arrival& arrival);
    void on(const Rej& rej, const Arrival& arrival);
    void on(const Rep& rep, const Arrival& arrival);
    void on(const Rtu& rtu, const Arrival& arrival);
    void on(const Dreq& dreq, const Arrival& arrival);
    void on(const Drep& drep, const Arrival& arrival);
    void on(const SidrReq& req, const Arrival& arrival);
    void on(const SidrRep& rep, const Arrival& arrival);
    void on_duplicate(Connection& connection, const Arrival& arrival);
    bool evict_stale(std::uint32_t remote_qpn, const Arrival& arrival);
    bool retry_with_smaller_mtu(Connection& connection, const Rej& rej, Time now);
    Admission::Verdict offer(Connection connection, const abi::CmParameters& parameters);
    Connection* addressed(ConnectionId id, const Arrival& arrival);
    Connection* addressed(ConnectionId id, std::uint32_t remote_id, const Arrival& arrival);
    Connection* requested_as(std::uint32_t remote_id, const Arrival& arrival);
    void answer(const Arrival& arrival, const Message& message);

    ConnectorUser& user_;
    DatagramSender& sender_;
    const abi::LinkInfo& link_;
    Randomness random_;
    std::unordered_map<ConnectionId, Connection> connections_;
    // Ordered maps, since strangers choose these keys and could make a hash collide.
    std::map<PeerKey, ConnectionId> by_request_;     // passive connections, by the peer's id
    std::map<PeerKey, ConnectionId> by_remote_qpn_;  // until they end
    std::set<std::pair<Time, ConnectionId>> deadlines_;
    std::size_t disconnecting_count_ = 0;
    std::size_t finished_count_ = 0;
    Counters counters_;
};

}  // namespace uroce::cm
