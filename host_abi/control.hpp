// The requests that a link answers on its control socket, and the events that it sends.
//
// Each request is one SOCK_SEQPACKET message: a RequestHeader, then the request's struct, with any
// descriptors attached. Its answer is a ReplyHeader, then the struct's Reply or, after an error, a
// sentence for the user (which may be empty).
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "host_abi/limits.hpp"
#include "host_abi/rings.hpp"
#include "host_abi/verbs.hpp"

namespace uroce::abi {

// This rises with any change to a layout in this folder. RequestHeader and ReplyHeader never
// change, so that a mismatch can be reported.
inline constexpr std::uint32_t version = 11;

enum class Operation : std::uint32_t {
    describe_link,
    report_link,
    hold_link,
    stop_link,
    open_device,
    allocate_pd,
    open_xrc_domain,
    register_region,
    allocate_window,
    create_channel,
    create_cq,
    reserve_ring,
    resize_cq,
    raise_cq_event,
    create_srq,
    modify_srq,
    create_qp,
    open_qp,
    modify_qp,
    query_qp,
    change_multicast,
    destroy,
    // The connection manager's: see cm.hpp.
    open_cm,
    cm_create_channel,
    cm_destroy_channel,
    cm_take_event,
    cm_bind,
    cm_destroy,
    cm_migrate,
    cm_set_options,
    cm_query,
    cm_listen,
    cm_resolve_address,
    cm_resolve_route,
    cm_connect,
    cm_accept,
    cm_reject,
    cm_notify,
    cm_disconnect,
    cm_qp_attributes,
    cm_join,
    cm_leave,
    // See diagnosis.hpp.
    set_faults,
    query_faults,
    start_capture,
    // See qp_list.hpp.
    list_qps,
    open_connection,
    stage_spans,
    // See ways.hpp.
    find_way,
    // See mad.hpp.
    open_mad,
};

struct RequestHeader {
    std::uint32_t version;
    Operation operation;
    std::uint64_t serial;  // echoed, so that a caller can skip the answer to one that died
};

struct ReplyHeader {
    std::uint64_t serial;
    std::int32_t error;  // an errno, or 0
    std::uint32_t reserved;
};

// Names an object of one open device. Handles are never reused, and 0 is none.
using Handle = std::uint32_t;

// Requests use this in place of bool, since any byte may arrive and only 0 and 1 are valid bools.
using Flag = std::uint8_t;

struct Nothing {};

struct Created {
    Handle handle;
};

// Rings are cut from arenas. A reply that places rings carries their arena's memfd, and either
// side unmaps an arena when it holds no more rings in it.
struct RingPlace {
    std::uint64_t arena;
    std::uint64_t arena_bytes;
    std::uint64_t offset;
    RingShape shape;  // no entries: the object has no such ring
    Padding<4> padding;
};

// ---- The link

struct LinkInfo {
    std::int32_t pid;
    std::uint32_t mtu_bytes;           // Ethernet
    std::uint32_t max_path_mtu_bytes;  // 256 to 4096
    std::uint32_t address_count;
    std::uint64_t guid;           // in network order
    std::uint64_t started_at_ns;  // tells a restarted link from the one before
    std::uint64_t bad_pkeys;
    std::uint64_t bad_qkeys;
    std::uint16_t lid;  // if not 0, a peer's address may lack a GID, and then means our first
    MacAddress mac;
    bool up;
    bool loopback;
    TransportKind transport;
    Padding<1> padding;
    std::uint32_t interface_index;  // of the kernel's interface that the link shares, or 0
    std::array<LinkAddress, max_addresses> addresses;  // the GID table; a zero GID is a gap
    std::array<Gid, 2> gateways;  // one for each kind of address at most, and else zero

    bool is_iwarp() const { return transport == TransportKind::iwarp; }
    bool shows_roce() const { return lid == 0 && !is_iwarp(); }
    std::span<const LinkAddress> gid_table() const { return {addresses.data(), address_count}; }
    bool has_address_at(std::uint32_t index) const {
        return index < address_count && addresses[index].gid != Gid{};
    }
};

struct DescribeLink {
    static constexpr Operation operation = Operation::describe_link;
    using Reply = LinkInfo;
};

// The reply carries a memfd that holds one JSON object: the link, its counters and its clients.
struct ReportLink {
    static constexpr Operation operation = Operation::report_link;
    using Reply = Nothing;

    std::uint8_t omit_clients = 0;  // their regions can run to megabytes
};

// Carries a pidfd. A link that leaves when unused stays until that process has ended.
struct HoldLink {
    static constexpr Operation operation = Operation::hold_link;
    using Reply = Nothing;
};

struct StopLink {
    static constexpr Operation operation = Operation::stop_link;
    using Reply = Nothing;
};

// This serves a program that can no longer reach the link's socket, having dropped root or changed
// its root folder. The reply carries a new connection, which has the same rights as this one.
struct OpenConnection {
    static constexpr Operation operation = Operation::open_connection;
    using Reply = Nothing;
    Flag for_forked_child;  // the NIC must not take it for the process that made this connection
};

// Makes this connection an open device, which every later request needs. All its objects go when
// the socket closes, or the process ends or executes another program. Carries the caller's pidfd,
// its /proc/self/mem, its lifeline and its /proc/self/maps. The lifeline is a SOCK_SEQPACKET socket
// whose other end the caller alone holds, to be closed on exec. The reply carries the pipe of
// asynchronous events, the memfd of the DoorbellPages, each core's wake-up eventfd, and the memfd
// of the Pulse.
struct OpenDevice {
    static constexpr Operation operation = Operation::open_device;
    using Reply = LinkInfo;
};

// What event pipes carry. Destroying an object withdraws its unread events. A pipe reaches its end
// when the NIC has gone.
struct Event {
    Handle object;        // 0 for the port
    AsyncEventType type;  // meaningless on a completion channel
};

// This fails with EBUSY while another object uses the one named.
struct Destroy {
    static constexpr Operation operation = Operation::destroy;
    using Reply = Nothing;
    Handle handle;
};

// ---- Domains and memory

struct AllocatePd {
    static constexpr Operation operation = Operation::allocate_pd;
    using Reply = Created;
};

// Carries the file that names the domain, or nothing for a private one.
struct OpenXrcDomain {
    static constexpr Operation operation = Operation::open_xrc_domain;
    using Reply = Created;
    Flag create;
    Flag exclusive;
};

// Why part of a region is copied rather than mapped.
enum class CopyReason : std::uint8_t {
    none,
    forced,
    private_memory,
    on_disk,
    no_descriptor,
    no_proc,
    on_demand,
    out_of_resources,
};

struct MappedSpan {
    std::uint64_t offset;  // within the region
    std::uint64_t length;
    std::uint64_t file_offset;  // of the span's first byte; need not be aligned
};

inline constexpr std::uint32_t spans_per_request = 16;

// Has the NIC map spans ahead of a RegisterRegion that has no room for them all. Carries one
// descriptor for each. They ascend, from one request to the next too. The caller destroys the
// handle, whether or not a region has taken the spans.
struct StageSpans {
    static constexpr Operation operation = Operation::stage_spans;
    using Reply = Created;
    Handle staged;  // what the request before this one returned, or 0
    Flag writable;  // whether the region will have local_write
    Padding<7> padding;
    std::uint32_t span_count;
    std::array<MappedSpan, spans_per_request> spans;
};

struct CreatedKey {
    Handle handle;
    std::uint32_t key;
};

// Carries one descriptor for each span. Spans ascend, and the bytes between them are copied.
struct RegisterRegion {
    static constexpr Operation operation = Operation::register_region;
    using Reply = CreatedKey;
    Handle pd;
    Handle replaces;  // a region that becomes this one, and keeps its handle and key
    std::uint64_t address;
    std::uint64_t length;
    std::uint64_t iova;  // what work requests and peers call the first byte
    std::uint32_t access;
    std::uint32_t plain;  // 1 if the provider can copy parcels into it: see mailbox.hpp
    CopyReason copy_reason;
    Padding<3> padding;
    std::uint32_t span_count;
    std::array<MappedSpan, spans_per_request> spans;
    Handle staged;  // the spans that come before these, or 0
    Padding<4> end_padding;
};

// The program is about to unmap these addresses, so the region must no longer reach them. This goes
// over the lifeline, with no header, since the control socket may be busy with the very thread that
// the unmapping holds up. The answer is one byte. From then on the region is not plain, and a
// length of 0 says only that.
struct Revocation {
    std::uint64_t region;  // a Handle
    std::uint64_t address;
    std::uint64_t length;
};
static_assert(has_no_gaps<Revocation> && has_no_gaps<RequestHeader>);

struct AllocateWindow {
    static constexpr Operation operation = Operation::allocate_window;
    using Reply = CreatedKey;
    Handle pd;
    std::uint32_t type;  // 1 or 2
};

// ---- Queues

// The reply carries the pipe of completion events.
struct CreateChannel {
    static constexpr Operation operation = Operation::create_channel;
    using Reply = Created;
};

struct CreatedCq {
    Handle handle;
    Padding<4> padding;
    RingPlace ring;
};

struct CreateCq {
    static constexpr Operation operation = Operation::create_cq;
    using Reply = CreatedCq;
    std::uint32_t entries;
    Handle channel;
};

// The first step in resizing a CQ or an SRQ. The caller maps the ring before the queue moves there,
// so that nothing is lost if it cannot, or if the link dies.
struct ReserveRing {
    static constexpr Operation operation = Operation::reserve_ring;
    using Reply = RingPlace;
    Handle queue;
    std::uint32_t entries;
};

// Moves the CQ to its reserved ring, with its indices, entries and arming. Nobody may poll or arm
// meanwhile.
struct ResizeCq {
    static constexpr Operation operation = Operation::resize_cq;
    using Reply = Nothing;
    Handle cq;
};

// Sends the event that the CQ is armed for, if it still is, on account of an entry that it holds.
struct RaiseCqEvent {
    static constexpr Operation operation = Operation::raise_cq_event;
    using Reply = Nothing;
    Handle cq;
};

struct SrqInfo {
    Handle handle;
    std::uint32_t number;
    std::uint32_t limit;
    Padding<4> padding;
    RingPlace ring;  // only in answer to CreateSrq
};

struct CreateSrq {
    static constexpr Operation operation = Operation::create_srq;
    using Reply = SrqInfo;
    Handle pd;
    Handle xrc_domain;  // with `cq`, for an XRC SRQ
    Handle cq;
    std::uint32_t entries;
    std::uint32_t sges;
};

// With neither flag set, this is a query. A resize moves the SRQ to its reserved ring, with its
// indices and entries, and nobody may post meanwhile.
struct ModifySrq {
    static constexpr Operation operation = Operation::modify_srq;
    using Reply = SrqInfo;
    Handle srq;
    Flag resize;
    Flag set_limit;
    Padding<2> padding;
    std::uint32_t limit;
};

struct CreatedQp {
    Handle handle;
    std::uint32_t qpn;
    std::uint32_t doorbell_slot;
    Padding<4> padding;
    // Both lie in one arena, and each counts as a ring of it.
    RingPlace send_ring;
    RingPlace receive_ring;
};

struct CreateQp {
    static constexpr Operation operation = Operation::create_qp;
    using Reply = CreatedQp;
    QpType type;
    Flag block_own_multicast;
    Padding<2> padding;
    Handle domain;  // a PD; for xrc_receive, an XRC domain
    Handle send_cq;
    Handle receive_cq;
    Handle srq;
    std::uint32_t send_entries;
    std::uint32_t receive_entries;
    std::uint32_t send_sges;
    std::uint32_t receive_sges;
    std::uint32_t inline_bytes;
};

// Opens another handle on an XRC receive QP, which lives until the last one is destroyed.
struct OpenQp {
    static constexpr Operation operation = Operation::open_qp;
    using Reply = CreatedQp;
    Handle xrc_domain;
    std::uint32_t qpn;
};

// A move to RESET discards posted work: each ring's consumer index jumps to its producer index.
struct ModifyQp {
    static constexpr Operation operation = Operation::modify_qp;
    using Reply = Nothing;
    Handle qp;
    std::uint32_t mask;  // qp_mask
    QpAttributes attributes;
};

struct QueryQp {
    static constexpr Operation operation = Operation::query_qp;
    using Reply = QpAttributes;
    Handle qp;
};

struct ChangeMulticast {
    static constexpr Operation operation = Operation::change_multicast;
    using Reply = Nothing;
    Handle qp;
    Gid group;
    Flag attach;
    Padding<3> padding;
};

}  // namespace uroce::abi
