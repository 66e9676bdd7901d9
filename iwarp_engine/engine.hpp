// The iWARP protocol on one core. It has no I/O, thread or clock: its host moves the bytes between
// each stream and its TCP socket.
//
//     const std::span<std::byte> room = engine.room_for(stream);
//     engine.receive(stream, read(socket, room), now);
//
//     while (Stream* stream = engine.next_to_transmit()) {
//         write(socket_of(*stream), engine.transmit(*stream, now));
//         engine.handle_taken(*stream, now);
//     }
//     while (Stream* stream = engine.next_ended()) close(socket_of(*stream), stream->farewell);
#pragma once

#include "iwarp_engine/batch.hpp"
#include "iwarp_engine/intake.hpp"
#include "iwarp_engine/stream.hpp"

namespace uroce::iwarp {

// iWARP cannot ask a peer to send again later, so a message waits this long for its receive.
inline constexpr Time longest_wait = std::chrono::seconds(1);

inline constexpr std::uint32_t all_remote_access =
    abi::access::remote_write | abi::access::remote_read | abi::access::remote_atomic;

// Verbs report a path MTU, though no message depends on it here.
constexpr std::uint32_t path_mtu_within(std::uint32_t bytes) {
    return std::bit_floor(std::clamp(bytes, 256U, 4096U));
}

class Engine final : public Transport {
public:
    explicit Engine(Registry& registry) : verbs_(registry, *this, counters_) {}
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine() = default;

    const Counters& counters() const { return counters_; }

    // ---- engine.cpp: the lives of streams

    static bool can_connect(const QueuePair& qp) { return qp.state() < abi::QpState::rts; }
    // Takes the QP to RTS. The stream must stay in place until next_ended() has returned it.
    void open(Stream& stream, QueuePair& qp, const StreamSetup& setup);
    // For when the peer may have sent nothing yet. A responder then stops waiting for it, and an
    // initiator repeats its ready signal. False if another nudge would do nothing.
    bool nudge(Stream& stream);
    // Flushes the QP, if the stream still has one.
    void close(Stream& stream, abi::QpFailure failure, Time now);
    // Any call may end a stream, and so may a verb.
    Stream* next_ended() { return ended_.empty() ? nullptr : &ended_.pop_front(); }
    // Returns how many requests it flushed.
    std::uint32_t handle_doorbell(QueuePair& qp, Time now);

    // ---- receive.cpp

    // Where the next bytes of an open stream go. It must not be waiting.
    std::span<std::byte> room_for(Stream& stream);
    void receive(Stream& stream, std::size_t count, Time now);
    // For a stream that waits. Posting a receive rings no doorbell, so the host must keep asking.
    // False if nothing has changed.
    bool try_again(Stream& stream, Time now);

    // ---- transmit.cpp

    Stream* next_to_transmit() { return ready_.empty() ? nullptr : &ready_.front(); }
    // The bytes stay valid until the next transmit(). They are to be sent even if the stream ends.
    Bytes transmit(Stream& stream, Time now);
    // TCP has taken all of those bytes. Until then, the stream is given no other turn.
    void handle_taken(Stream& stream, Time now);

private:
    // Why a segment is refused, if it is.
    using Verdict = std::optional<Cause>;

    // engine.cpp
    std::optional<Refusal> check_type(abi::QpType type) const override;
    std::unique_ptr<QueuePair> make_qp(const QpSetup& setup) const override;
    bool has_address(const Gid& /*address*/) const override { return false; }
    std::optional<Refusal> check_transition(const QueuePair& qp, abi::QpState to,
                                            std::uint32_t mask) const override;
    abi::QpState state_for(abi::QpState wanted) const override;
    std::optional<Refusal> check_path(const abi::QpAttributes& wanted,
                                      std::uint32_t mask) const override;
    void describe(const QueuePair& qp, abi::QpRecord& record) const override;
    void on_reset(QueuePair& qp) override;
    void on_removal(QueuePair& qp) override { end_stream_of(qp); }
    void on_error(QueuePair& qp) override;
    void on_fault(QueuePair& qp, const Fault& fault) override;
    void finish_call() override { verbs_.settle(); }
    // Attributes need no work, and iWARP has no SQD state, multicast, XRC or delayed refusals.
    void on_modification(QueuePair& /*qp*/, const abi::QpAttributes& /*wanted*/,
                         std::uint32_t /*mask*/) override {}
    void on_draining(QueuePair& /*qp*/) override {}
    void on_membership(const Gid& /*group*/, bool /*joined*/) override {}
    void on_sends_flushed(QueuePair& /*qp*/) override {}
    void on_receive_lost(QueuePair& /*qp*/) override {}
    void finish_refusal(QueuePair& /*qp*/) override {}

    void schedule(Stream& stream);
    void end_stream_of(QueuePair& qp);
    void write_farewell(Stream& stream, Cause cause, Bytes segment = {});
    void refuse(Stream& stream, Cause cause, Bytes segment);

    // receive.cpp
    Verdict take(Stream& stream, Bytes fpdu);
    Verdict take_untagged(Stream& stream, const Header& header, Bytes payload);
    bool may_wait(Stream& stream, Stream::Wait::Reason reason);

    // responder.cpp: the peer's requests
    Verdict take_write(Stream& stream, const Header& header, Bytes payload);
    Verdict take_send(Stream& stream, const Header& header, Bytes payload);
    Verdict take_immediate(Stream& stream, const Header& header, const ImmediateData& data);
    Verdict take_read(Stream& stream, const ReadRequest& request);
    Verdict take_atomic(Stream& stream, const AtomicRequest& request);
    Verdict hold_receive(Stream& stream);
    Verdict reach(const IwarpQp& qp, Key key, std::uint64_t address, std::uint32_t length,
                  std::uint32_t access, Extent& extent);
    Verdict write_response(Stream& stream);

    // requester.cpp: the program's requests
    void begin_request(Stream& stream);
    void write_request(Stream& stream, const SendWork& work);
    void write_question(Stream& stream, const SendWork& work);
    bool write_payload(Stream& stream, const SendWork& work);
    void complete_requests(Stream& stream);
    const Requests::Written* awaited_by(Stream& stream);
    Verdict take_answer(Stream& stream, Bytes bytes, bool last);
    Verdict take_read_response(Stream& stream, const Header& header, Bytes payload);
    Verdict take_atomic_response(Stream& stream, const AtomicResponse& response);
    void take_terminate(Stream& stream, const Terminate& terminate);

    // transmit.cpp
    Verdict fill_batch(Stream& stream);
    static std::uint32_t payload_room(const Stream& stream, const Header& header);

    Counters counters_;
    Verbs verbs_;
    Intake intake_;
    Batch batch_{verbs_.reader, counters_};
    IntrusiveList<Stream> ready_;
    IntrusiveList<Stream> ended_;
};

}  // namespace uroce::iwarp
