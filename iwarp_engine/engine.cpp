// How streams begin and end, and what iWARP does when the verbs core changes a QP.
#include "iwarp_engine/engine.hpp"

namespace uroce::iwarp {
namespace {

using abi::QpFailure;
using abi::QpState;

constexpr std::uint32_t least_fpdu_bytes = 128;

QpFailure failure_for(const Stream& stream, Cause cause) {
    if (concerns_access(cause)) return QpFailure::access_refused;
    // A READ beyond the agreed depth has the same cause, and never waits.
    if (cause == Cause::no_buffer && stream.waited_in_vain) return QpFailure::no_receive;
    if (cause == Cause::bad_crc) return QpFailure::bad_crc;
    return is_senders_own_failure(cause) ? QpFailure::memory_fault : QpFailure::request_refused;
}

}  // namespace

void Engine::open(Stream& stream, QueuePair& verbs_qp, const StreamSetup& setup) {
    assert(can_connect(verbs_qp));
    IwarpQp& qp = as_iwarp(verbs_qp);
    const Terms& terms = setup.terms;
    qp.stream = &stream;
    stream.qp = &qp;
    stream.terms = terms;
    stream.fpdu_bytes = terms.long_fpdus
                            ? longest_fpdu_bytes
                            : std::max(setup.tcp_segment_bytes / 4 * 4, least_fpdu_bytes);

    abi::QpAttributes& attributes = qp.attributes;
    if (qp.state() == QpState::reset) attributes.access = all_remote_access;
    attributes.port = 1;
    attributes.path.destination = setup.peer.ip;
    attributes.path_mtu_bytes = path_mtu_within(setup.tcp_segment_bytes);
    attributes.initiator_depth = terms.outbound_reads;
    attributes.responder_resources = terms.inbound_reads;
    qp.own_address = setup.own.ip;
    qp.connection = {setup.own.port, setup.peer.port, terms.outbound_reads, terms.inbound_reads,
                     terms.crc};
    verbs_.enter(qp, QpState::rts, false);
    schedule(stream);
}

// siw overlooks the bytes that arrive just after its reply, until more arrive. It is known by
// echoing our flag for long FPDUs.
bool Engine::nudge(Stream& stream) {
    Terms& terms = stream.terms;
    if (terms.start == Terms::Start::after_peer_or_nudge) {
        terms.start = Terms::Start::at_once;
        schedule(stream);
        return false;
    }
    if (!stream.is_open() || stream.has_heard || !terms.long_fpdus) return false;
    terms.start = Terms::Start::by_saying_ready;
    schedule(stream);
    return true;
}

void Engine::close(Stream& stream, QpFailure failure, Time now) {
    if (!stream.is_open()) return;
    verbs_.now = now;
    if (failure != QpFailure::none) verbs_.note_failure(*stream.qp, failure);
    verbs_.enter_error(*stream.qp);
    finish_call();
}

std::uint32_t Engine::handle_doorbell(QueuePair& qp, Time now) {
    if (Stream* stream = as_iwarp(qp).stream) schedule(*stream);
    if (qp.state() != QpState::error) return 0;
    verbs_.now = now;
    return verbs_.flush_posted(qp);
}

void Engine::schedule(Stream& stream) {
    if (!stream.is_open() || stream.linked() || stream.terms.awaits_peer()) return;
    if (stream.awaits_tcp) {
        stream.has_more = true;
    } else {
        ready_.push_back(stream);
    }
}

void Engine::end_stream_of(QueuePair& qp) {
    Stream* stream = std::exchange(as_iwarp(qp).stream, nullptr);
    if (stream == nullptr) return;
    stream->qp = nullptr;
    stream->wait.reset();
    intake_.forget(stream->unread);
    ended_.push_back(*stream);
}

void Engine::write_farewell(Stream& stream, Cause cause, Bytes segment) {
    stream.farewell = terminate_fpdu(cause, segment, stream.terms.crc);
    ++counters_.tx_terminates;
}

// A QP that has failed already has said why with a completion.
void Engine::refuse(Stream& stream, Cause cause, Bytes segment) {
    IwarpQp& qp = *stream.qp;
    write_farewell(stream, cause, segment);
    if (concerns_access(cause)) ++counters_.resp_remote_access_errors;
    if (cause == Cause::bad_crc) ++counters_.rx_crc_errors;
    if (qp.failure == QpFailure::none) {
        verbs_.note_failure(qp, failure_for(stream, cause));
        verbs_.raise_event(qp, concerns_access(cause) ? abi::AsyncEventType::qp_access_error
                                                      : abi::AsyncEventType::qp_fatal);
    }
    verbs_.enter_error(qp);
}

// The verbs core stops a QP by itself if its CQ overruns or an answer cannot be placed. Without a
// Terminate, the peer would take that for an orderly close.
void Engine::on_error(QueuePair& qp) {
    Stream* stream = as_iwarp(qp).stream;
    if (stream != nullptr && stream->farewell.empty() &&
        (qp.failure == QpFailure::memory_fault || qp.failure == QpFailure::cq_overrun))
        write_farewell(*stream, Cause::local_failure);
    end_stream_of(qp);
}

void Engine::on_fault(QueuePair& qp, const Fault& fault) {
    Stream* stream = as_iwarp(qp).stream;
    if (stream == nullptr) return;
    write_farewell(*stream, Cause::cannot_place);
    // A WRITE has no completion to fail.
    if (fault.status == Status::flushed)
        verbs_.raise_event(qp, abi::AsyncEventType::qp_access_error);
    verbs_.enter_error(qp);
}

void Engine::on_reset(QueuePair& qp) {
    end_stream_of(qp);
    as_iwarp(qp).connection = {};
}

std::optional<Refusal> Engine::check_type(abi::QpType type) const {
    if (type == abi::QpType::rc) return std::nullopt;
    return Refusal{EOPNOTSUPP, std::string("iWARP has only RC QPs; for ") + name_of(type) +
                                   ", use a RoCE link"};
}

std::unique_ptr<QueuePair> Engine::make_qp(const QpSetup& setup) const {
    return std::make_unique<IwarpQp>(setup);
}

// As on siw, no attribute is required, and those that mean nothing to TCP are taken and ignored.
std::optional<Refusal> Engine::check_transition(const QueuePair& qp, QpState to,
                                                std::uint32_t /*mask*/) const {
    const QpState from = qp.state();
    if (to == from || to == QpState::reset || state_for(to) == QpState::error) return std::nullopt;
    if (to < QpState::rts && from < QpState::rts) return std::nullopt;
    if (to == QpState::rts)
        return invalid("only rdma_connect and rdma_accept can take an iWARP QP to RTS");
    return invalid(std::string("an iWARP QP cannot go from ") + name_of(from) + " to " +
                   name_of(to));
}

// To an iWARP device SQD means closing, and rdma_disconnect asks for it.
QpState Engine::state_for(QpState wanted) const {
    return wanted == QpState::sqd ? QpState::error : wanted;
}

std::optional<Refusal> Engine::check_path(const abi::QpAttributes& wanted,
                                          std::uint32_t mask) const {
    if ((mask & abi::qp_mask::path) != 0)
        return Refusal{EOPNOTSUPP, "an iWARP QP takes no address"};
    if ((mask & abi::qp_mask::rate_limit) != 0 && wanted.rate_limit_kbps != 0)
        return Refusal{EOPNOTSUPP, "an iWARP QP takes no rate limit, since TCP sets its pace"};
    return std::nullopt;
}

void Engine::describe(const QueuePair& verbs_qp, abi::QpRecord& record) const {
    const auto& qp = static_cast<const IwarpQp&>(verbs_qp);
    record.transport = abi::TransportKind::iwarp;
    record.address = qp.own_address;
    record.stream = qp.connection;
    record.counters = qp.counters;
}

}  // namespace uroce::iwarp
