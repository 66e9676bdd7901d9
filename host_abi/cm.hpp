// The requests that a link's connection manager answers. They travel like those of control.hpp, on
// a connection of their own, and mirror what librdmacm asks of the kernel.
#pragma once

#include <array>
#include <cstdint>

#include "host_abi/control.hpp"

namespace uroce::abi {

// These limit each process.
inline constexpr std::uint32_t max_cm_ids = 2 * max_qps;
inline constexpr std::uint32_t max_cm_channels = 1U << 14;
inline constexpr std::uint32_t max_cm_unread_events = 1U << 18;
// This limits each listener.
inline constexpr std::uint32_t max_cm_backlog = 1024;

inline constexpr std::uint8_t max_cm_ack_timeout = 31;
inline constexpr std::uint32_t cm_datagram_qkey = 0x01234567;

// These two enumerations have the numbers of <rdma/rdma_cma.h>.
enum class CmPortSpace : std::uint16_t { ipoib = 0x0002, tcp = 0x0106, udp = 0x0111, ib = 0x013f };

enum class CmEventType : std::uint32_t {
    address_resolved = 0,
    address_error = 1,
    route_resolved = 2,
    connect_request = 4,
    connect_response = 5,
    connect_error = 6,
    unreachable = 7,
    rejected = 8,
    established = 9,
    disconnected = 10,
    device_removal = 11,
    multicast_join = 12,
    time_wait_exit = 15,
};

struct CmAddress {
    Gid ip;  // the wildcards are ::ffff:0.0.0.0 and ::
    std::uint16_t port;
    Padding<2> padding;

    bool is_wildcard() const { return uroce::is_wildcard(ip); }
};

struct CmOptions {
    std::uint8_t traffic_class;
    Flag reuse_address;
    Flag ipv6_only;
    Flag has_ack_timeout;
    std::uint8_t ack_timeout;
};

// What a program offers its peer. In an event it is the peer's offer, with the two depths swapped,
// so that it can be accepted as it stands.
struct CmParameters {
    std::uint32_t qpn;
    std::uint32_t qkey;
    std::uint8_t responder_resources;
    std::uint8_t initiator_depth;
    std::uint8_t retry_count;
    std::uint8_t rnr_retry;
    std::uint8_t flow_control;
    std::uint8_t srq;
    std::uint8_t private_bytes;
    std::array<std::uint8_t, 255> private_data;
    Padding<2> padding;
};

struct CmEvent {
    CmEventType type;
    std::int32_t status;  // a negated errno, or the peer's reason
    Handle id;
    Handle listener;      // with connect_request, whose `id` is new
    std::uint64_t group;  // with multicast_join
    AddressVector path;   // for datagrams: where to send them
    CmParameters parameters;
};

// Makes this connection a session with the connection manager, which every other request here
// needs. Carries the caller's pidfd. Its ids go when the socket closes or the process ends.
struct OpenCm {
    static constexpr Operation operation = Operation::open_cm;
    using Reply = Nothing;
};

// ---- Channels
//
// Events wait in the NIC, and a channel's signal only says that there are some.

// The reply carries the signal: a descriptor that is readable exactly while an event waits. The NIC
// sets it, clears it and keeps it open, so a client may put it in an epoll set and close its copy.
struct CmCreateChannel {
    static constexpr Operation operation = Operation::cm_create_channel;
    using Reply = Created;
    // The reply also carries a pipe that reaches its end with the session. Each is a new open file.
    Flag wants_end_of_session;
};

// Destroys the channel, and its ids with it.
struct CmDestroyChannel {
    static constexpr Operation operation = Operation::cm_destroy_channel;
    using Reply = Nothing;
    Handle channel;
};

// This fails with EAGAIN if no event waits.
struct CmTakeEvent {
    static constexpr Operation operation = Operation::cm_take_event;
    using Reply = CmEvent;
    Handle channel;
};

// ---- Ids

struct CmBound {
    Handle id;
    std::uint16_t port;
    Padding<2> padding;
};

// Makes an id. Port 0 asks for any that is free.
struct CmBind {
    static constexpr Operation operation = Operation::cm_bind;
    using Reply = CmBound;
    Handle channel;
    CmPortSpace port_space;
    QpType qp_type;
    CmOptions options;
    CmAddress address;
};

// Withdraws the id's unread events, and tells its peer.
struct CmDestroy {
    static constexpr Operation operation = Operation::cm_destroy;
    using Reply = Nothing;
    Handle id;
};

// Moves an id to another channel, together with its unread events.
struct CmMigrate {
    static constexpr Operation operation = Operation::cm_migrate;
    using Reply = Nothing;
    Handle id;
    Handle channel;
};

struct CmSetOptions {
    static constexpr Operation operation = Operation::cm_set_options;
    using Reply = Nothing;
    Handle id;
    CmOptions options;
    Padding<3> padding;
};

struct CmRoute {
    CmAddress source;
    CmAddress destination;
    bool has_path;  // whether the members below are valid
    Padding<3> padding;
    AddressVector path;
    std::uint32_t path_mtu_bytes;
    std::uint8_t ack_timeout;
    Padding<3> more_padding;
};

struct CmQuery {
    static constexpr Operation operation = Operation::cm_query;
    using Reply = CmRoute;
    Handle id;
};

struct CmListen {
    static constexpr Operation operation = Operation::cm_listen;
    using Reply = Nothing;
    Handle id;
    std::uint32_t backlog;  // 0 asks for max_cm_backlog
};

struct CmResolveAddress {
    static constexpr Operation operation = Operation::cm_resolve_address;
    using Reply = Nothing;
    Handle id;
    Gid source;  // replaces a wildcard that the id is bound to
    CmAddress destination;
    std::uint32_t timeout_ms;
};

struct CmResolveRoute {
    static constexpr Operation operation = Operation::cm_resolve_route;
    using Reply = Nothing;
    Handle id;
};

// ---- Connections. Under RoCE the program changes its QP, with what CmQpAttributes gives it.
// Under iWARP the NIC takes the QP to RTS.

struct CmConnect {
    static constexpr Operation operation = Operation::cm_connect;
    using Reply = Nothing;
    Handle id;
    CmParameters parameters;
    // If not 0, the request travels like a WRITE with this much payload, to try the path's MTU.
    // Only uroce answers that.
    std::uint16_t padded_bytes;
    Padding<2> padding;
};

// Answers a connect_request, or confirms a connect_response, for which it needs no parameters.
struct CmAccept {
    static constexpr Operation operation = Operation::cm_accept;
    using Reply = Nothing;
    Handle id;
    CmParameters parameters;
};

struct CmReject {
    static constexpr Operation operation = Operation::cm_reject;
    using Reply = Nothing;
    Handle id;
    std::uint16_t reason;
    Padding<2> padding;
    CmParameters parameters;  // only the private data
};

// The QP has received a packet, so the peer has confirmed, whether or not we heard it.
struct CmNotify {
    static constexpr Operation operation = Operation::cm_notify;
    using Reply = Nothing;
    Handle id;
};

struct CmDisconnect {
    static constexpr Operation operation = Operation::cm_disconnect;
    using Reply = Nothing;
    Handle id;
};

struct CmQpChange {
    std::uint32_t mask;  // qp_mask
    QpAttributes attributes;
};

struct CmQpAttributes {
    static constexpr Operation operation = Operation::cm_qp_attributes;
    using Reply = CmQpChange;
    Handle id;
    QpState state;
    Padding<3> padding;
};

// ---- Multicast. A join yields the group's address; attaching a QP is what brings its packets.

struct CmJoin {
    static constexpr Operation operation = Operation::cm_join;
    using Reply = Nothing;
    Handle id;
    Gid address;
    std::uint32_t group;  // the caller's name for this join
};

// Withdraws the join's event, if it is still unread.
struct CmLeave {
    static constexpr Operation operation = Operation::cm_leave;
    using Reply = Nothing;
    Handle id;
    std::uint32_t group;
};

}  // namespace uroce::abi
