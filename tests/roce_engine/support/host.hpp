// An engine on a virtual-time network, with the programs' side of its queues and memory.
//
//     sim::Network network;
//     Host a(network, config_for(1)), b(network, config_for(2));
//     Qp& client = a.make_qp();
//     Qp& server = b.make_qp();
//     connect(client, server);
//     client.post({.opcode = abi::WorkOpcode::send, .sges = {a.make_buffer(64).whole()}});
//     network.run_for(1ms);
#pragma once

#include <deque>

#include "sim/network.hpp"
#include "sim/owned_rings.hpp"

namespace uroce::test {

using sim::Bytes;

inline constexpr Domain default_pd{1};
inline constexpr std::uint32_t default_qkey = 0x11111111;
inline constexpr std::uint32_t remote_access =
    abi::access::remote_write | abi::access::remote_read | abi::access::remote_atomic;
inline constexpr std::uint32_t all_access =
    remote_access | abi::access::local_write | abi::access::bind_window;

// Host `number` has 198.18.0.`number` as GID 0 and fd00:198:18::`number` as GID 1.
Gid address_of(unsigned number, bool ipv6 = false);
EngineConfig config_for(unsigned number);

// The program's memory is this process's.
class Memory : public AddressSpace {
public:
    std::size_t read(std::span<const Copy> copies) override { return copy(copies, false); }
    std::size_t write(std::span<const Copy> copies) override { return copy(copies, true); }

    std::span<const std::byte> unmapped;  // a copy that touches these bytes faults
    std::size_t calls = 0;
    // For a program that runs on another core, and so acts in the middle of the engine's calls.
    std::function<void()> before_call;
    std::function<void(const Copy&)> before_write;

private:
    std::size_t copy(std::span<const Copy> copies, bool writing);
};

// `mixed` has two mapped spans, with copied bytes around and between them.
enum class Reach : std::uint8_t { mapped, copied, mixed };

struct BufferOptions {
    Reach reach = Reach::mapped;
    std::uint32_t access = all_access;
    Domain pd = default_pd;
    std::uint64_t iova = 0x7000'0000'0000;
};

struct Buffer {
    std::uint32_t key() const { return static_cast<std::uint32_t>(region.grant.key); }
    std::uint64_t address(std::uint64_t offset = 0) const { return region.grant.iova + offset; }
    abi::Sge sge(std::uint64_t offset, std::uint32_t length) const {
        return {address(offset), length, key()};
    }
    abi::Sge whole() const { return sge(0, static_cast<std::uint32_t>(bytes.size())); }
    abi::SendEntry::Remote remote(std::uint64_t offset = 0) const {
        return {address(offset), key()};
    }

    Bytes bytes;
    Region region;
    std::atomic<bool> lost = false;
};

struct EventLog : Observer {
    void on_event(abi::AsyncEventType type) override { events.push_back(type); }
    void on_completion() override { ++notifications; }
    void on_failure() override { ++failures; }

    std::vector<abi::AsyncEventType> events;
    unsigned notifications = 0;
    unsigned failures = 0;
};

struct Cq : EventLog, CompletionConsumer {
    explicit Cq(std::uint32_t entries) : CompletionConsumer(entries), queue(ring(), *this, true) {}
    std::vector<abi::Completion> drain();

    CompletionQueue queue;
};

struct Srq : EventLog, WorkProducer {
    using WorkProducer::WorkProducer;
    ReceiveQueue queue;
};

struct Work {
    std::uint64_t id = 0;
    abi::WorkOpcode opcode = abi::WorkOpcode::send;
    std::vector<abi::Sge> sges;
    abi::SendEntry::Remote remote{};
    std::uint8_t flags = abi::send_flag::signalled;
    std::uint32_t immediate = 0;
    Bytes inline_data;  // sent in place of `sges` if there is any
    abi::SendEntry::Datagram datagram{};
    abi::SendEntry::Bind bind{};
};

struct QpOptions {
    abi::QpType type = abi::QpType::rc;
    Cq* send_cq = nullptr;  // null: one of its own
    Cq* receive_cq = nullptr;
    Srq* srq = nullptr;
    std::uint32_t depth = 64;
    Domain domain = default_pd;
    bool block_own_multicast = false;
    Owner owner;
};

inline constexpr std::uint32_t sges_per_entry = 4, inline_bytes_per_entry = 320;

// Attributes that suit most tests, apart from the peer.
abi::QpAttributes usual_attributes();

class Host;

struct Qp : EventLog {
    Qp(Host& on, const QpOptions& options);

    std::uint32_t number() const { return static_cast<std::uint32_t>(pair.number); }

    // These return false if the ring is full.
    bool post(const Work& work);
    bool post_receive(std::uint64_t id, const std::vector<abi::Sge>& sges);

    std::optional<Refusal> modify(const abi::QpAttributes& attributes, std::uint32_t mask);
    // These throw if the engine refuses. `bring_up` goes on from the present state.
    void move_to(abi::QpState state);
    void bring_up(abi::QpAttributes attributes, abi::QpState last = abi::QpState::rts);

    Host& host;
    Cq& send_cq;
    Cq& receive_cq;
    WorkProducer sends;
    WorkProducer receives;
    RoceQp pair;
};

// `b` gets the same attributes as `a`, with the two PSNs swapped.
void connect(Qp& a, Qp& b, abi::QpAttributes attributes = usual_attributes());

class Host : public EngineHost {
public:
    Host(sim::Network& attached_to, EngineConfig config);
    ~Host() override { network.detach(engine); }

    Buffer& make_buffer(std::size_t bytes, const BufferOptions& options = {});
    Grant& make_window(Grant::Kind kind, Domain pd = default_pd);
    Cq& make_cq(std::uint32_t entries = 256) { return cqs_.emplace_back(entries); }
    // With `xrc_cq` it is an XRC SRQ, in the XRC domain that has `default_pd`'s number.
    Srq& make_srq(std::uint32_t entries = 64, Cq* xrc_cq = nullptr);
    Qp& make_qp(const QpOptions& options = {});
    void destroy(Srq& srq) {
        engine.registry().remove(srq.queue);
        engine.registry().stop_receiving_into(srq.queue, ~CoreSet{});
    }

    sim::Network& network;
    Engine engine;
    Memory memory;
    std::shared_ptr<HoldQuota> hold_quota = std::make_shared<HoldQuota>(64 << 20);  // for new QPs

    // Called from inside the engine, so they must not call back.
    std::function<void(const ManagementDatagram&)> management_hook;
    std::function<void()> neighbours_hook;
    std::vector<std::pair<Qpn, unsigned>> strays;

private:
    void on_management(const ManagementDatagram& datagram) override {
        if (management_hook) management_hook(datagram);
    }
    void on_stray(Qpn qp, unsigned core) override { strays.emplace_back(qp, core); }
    void on_neighbours_changed() override {
        if (neighbours_hook) neighbours_hook();
    }

    std::deque<Buffer> buffers_;
    std::deque<Grant> windows_;
    std::deque<Cq> cqs_;
    std::deque<Srq> srqs_;
    std::deque<Qp> qps_;
};

}  // namespace uroce::test
