// Where ids meet the protocol that sets up their connections, which each transport brings.
#pragma once

#include <optional>

#include "common/base/time.hpp"
#include "common/net/ethernet.hpp"
#include "host_abi/cm.hpp"

namespace uroce::cm {

using ConnectionId = std::uint32_t;  // chosen by the connector; never 0

inline constexpr std::uint8_t default_ack_timeout = 17;

// A port that an id has taken.
struct PortClaim {
    abi::Handle owner;
    abi::Handle session;
    abi::CmPortSpace space;
    abi::CmAddress address;
    abi::CmOptions options;
    bool any_port;  // the program named none, so after EADDRINUSE the id tries another
};

// A connection that a program asks for.
struct OutgoingRequest {
    abi::Handle owner;
    abi::QpType type;
    std::uint64_t service;
    abi::CmRoute route;
    abi::CmParameters parameters;
    std::uint16_t padded_bytes;  // as in abi::CmConnect
};

// A connection that a peer asks for, which exists only if it is admitted.
struct IncomingRequest {
    ConnectionId connection;
    abi::QpType type;
    std::uint64_t service;
    std::optional<std::uint16_t> peer_port;  // nothing if the peer did not say, which is refused
    abi::AddressVector path;
    std::uint32_t path_mtu_bytes;
    std::uint8_t ack_timeout;
    abi::CmParameters parameters;
};

struct Admission {
    enum class Verdict : std::uint8_t { admitted, no_service, wrong_transport, busy } verdict;
    abi::Handle owner;
};

// The ids' side. It does not call back into the connector from these.
class ConnectorUser {
public:
    virtual Admission admit(const IncomingRequest& request) = 0;
    virtual void raise(const abi::CmEvent& event) = 0;

protected:
    ~ConnectorUser() = default;
};

// Calls that can fail return an errno, or 0.
class Connector {
public:
    // These three are for a connector that shares its ports with others than the link's ids.
    virtual int bind(const PortClaim& /*claim*/) { return 0; }
    virtual int listen(abi::Handle /*owner*/, const abi::CmOptions& /*options*/) { return 0; }
    virtual void unbind(abi::Handle /*owner*/) {}

    virtual int connect(const OutgoingRequest& outgoing, Time now, ConnectionId& id) = 0;
    // False once the connection has ended, after which its number may be used again.
    virtual bool belongs_to(ConnectionId id, abi::Handle owner) const = 0;

    // The rest are asked only about a connection that still belongs to the id.
    virtual int accept(ConnectionId id, const abi::CmParameters& parameters, Time now) = 0;
    // A reason of 0 leaves the choice to the connector.
    virtual int reject(ConnectionId id, std::uint16_t reason, const abi::CmParameters& parameters,
                       Time now) = 0;
    virtual int note_first_packet(ConnectionId id) = 0;
    virtual void disconnect(ConnectionId id, Time now) = 0;
    // Its owner has gone. The peer is told, in whatever way suits the state.
    virtual void release(ConnectionId id, Time now) = 0;

    // What a program must set to take its QP to `state`, or nothing if it is too early or too late
    // for that. `id` is 0 while there is no connection.
    virtual std::optional<abi::CmQpChange> qp_change(ConnectionId id, abi::QpState state,
                                                     abi::QpType type,
                                                     const abi::CmOptions& options) const = 0;

protected:
    ~Connector() = default;
};

}  // namespace uroce::cm
