// The verbs side of one dataplane core: what a transport calls to reach programs' memory, to
// complete their work and to stop their QPs. It knows nothing of packets or sequence numbers.
#pragma once

#include "verbs_core/memory/payload_reader.hpp"
#include "verbs_core/memory/placement.hpp"
#include "verbs_core/registry.hpp"

namespace uroce {

// Whether the request's memory is written by its answer.
constexpr bool awaits_data(abi::WorkOpcode opcode) {
    return opcode == abi::WorkOpcode::read || abi::is_atomic(opcode);
}

// What a send's completion says of it.
struct SendSummary {
    abi::WorkOpcode opcode;
    std::uint32_t length;
    bool signalled;
};

class Verbs {
public:
    Verbs(Registry& registry, Transport& transport, VerbsCounters& counters)
        : placement(counters),
          reader(counters),
          registry_(registry),
          transport_(transport),
          counters_(counters) {
        registry.add_core(*this);
    }

    Transport& transport() { return transport_; }
    Registry& registry() { return registry_; }

    // ---- sends.cpp

    // Checks a request that is about to start, and carries it out if it needs no packet.
    Status start_send(const QueuePair& qp, const SendWork& work);
    // Places part of the answer to the oldest request, which is `length` bytes long.
    bool scatter_answer(QueuePair& qp, std::uint32_t offset, std::span<const std::byte> bytes,
                        std::uint32_t length);
    Landing landing_for_answer(QueuePair& qp, std::uint32_t offset, std::uint32_t most);
    // Ends the oldest request.
    void complete_send(QueuePair& qp, const SendSummary& send, Status status);
    // No request is under way.
    void note_drained(QueuePair& qp);

    // ---- receives.cpp

    // Has the QP hold a receive of `queue`, which may be null, unless it holds one already.
    static ReceiveQueue::Taking take_receive(QueuePair& qp, ReceiveQueue* queue,
                                             std::uint32_t least_bytes = 0);
    // These five act on the receive that the QP holds. The last does nothing if there is none.
    // The first is the quick way for a whole message, and where it is false, scatter() must serve.
    bool deliver_as_parcel(QueuePair& qp, ByteRuns message);
    Status scatter(QueuePair& qp, FaultTag tag, std::uint32_t offset,
                   std::span<const std::byte> bytes, bool ends_message);
    Landing landing_for_receive(QueuePair& qp, FaultTag tag, std::uint32_t offset);
    void complete_receive(QueuePair& qp, abi::Completion completion, bool solicited);
    void fail_receive(QueuePair& qp, Status status);

    // ---- Memory that a peer names

    Extent remote_extent(Domain pd, const QueuePair& qp, Key key, std::uint64_t address,
                         std::uint32_t length, std::uint32_t access) {
        if (registry_.keys().is_window(key)) lock_memory();
        const Extent extent = registry_.keys().remote(pd, qp.serial, key, address, length, access);
        if (extent && extent.region->mailbox != nullptr) extent.region->mailbox->unpack();
        return extent;
    }

    // Keeps the other cores away from windows and atomics until settle(), by when this core's bytes
    // have landed. So an invalidation that has completed has no access after it.
    void lock_memory() {
        if (!std::exchange(holds_memory_lock_, true)) registry_.memory_lock().lock();
    }

    // ---- qp_states.cpp

    // For a change of state that the program has asked for, and the registry has allowed.
    void enter(QueuePair& qp, abi::QpState state, bool notify_drained);

    // ---- qp_errors.cpp

    // The event reaches the program after the completions that came before it.
    void raise_event(QueuePair& qp, abi::AsyncEventType type);
    // Before the QP is stopped. Only the first cause is kept, counted and told to the observer.
    void note_failure(QueuePair& qp, abi::QpFailure failure);
    void note_receive_failure(QueuePair& qp, Status status);
    // Flushes both queues. For a QP that is in error already, it flushes what was posted since.
    void enter_error(QueuePair& qp);
    // The failed request has been completed. An unreliable QP goes on receiving.
    void stop_after_send_error(QueuePair& qp, Status status);
    // For the doorbell of a QP that has stopped. Returns how many requests it flushed.
    std::uint32_t flush_posted(QueuePair& qp);
    // Lands all bytes that are listed, and stops the QPs that met a fault or overran a CQ.
    void settle();

    Time now{};  // the transport sets it before it calls
    Placement placement;
    PayloadReader reader;

private:
    // A completion frees memory that an outgoing payload may have yet to be read from, and the
    // program can see it before the burst ends.
    void complete(const PendingCompletion& completion) {
        reader.read_committed();
        placement.complete(completion);
    }

    void flush_sends(QueuePair& qp);
    void flush_receives(QueuePair& qp);
    void reset(QueuePair& qp);
    void stop_troubled(QueuePair& qp);

    Registry& registry_;
    Transport& transport_;
    VerbsCounters& counters_;
    bool holds_memory_lock_ = false;
};

}  // namespace uroce
