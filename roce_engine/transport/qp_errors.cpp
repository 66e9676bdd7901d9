#include "roce_engine/transport/qp_errors.hpp"

#include "roce_engine/transport/requester.hpp"
#include "roce_engine/transport/responder.hpp"

namespace uroce {
namespace {

using abi::AsyncEventType;
using abi::QpFailure;
using abi::QpState;
namespace syndrome = wire::syndrome;

QpFailure failure_of_request(Status status) {
    switch (status) {
        case Status::retries_exceeded:
            return QpFailure::retries_exceeded;
        case Status::rnr_retries_exceeded:
            return QpFailure::rnr_retries_exceeded;
        case Status::remote_access_error:
            return QpFailure::remote_access_error;
        case Status::remote_invalid_request:
            return QpFailure::remote_invalid_request;
        case Status::remote_operation_error:
            return QpFailure::remote_operation_error;
        case Status::bad_response:
            return QpFailure::bad_response;
        case Status::local_protection_error:
            return QpFailure::send_protection_error;
        case Status::local_length_error:
            return QpFailure::send_length_error;
        case Status::window_bind_error:
            return QpFailure::window_bind_error;
        default:
            return QpFailure::invalid_send;
    }
}

void stop_troubled(Core& core, QueuePair& qp) {
    const std::optional<Fault> fault = qp.fault(Side::responder);
    const bool faulted = fault || qp.fault(Side::requester);
    note_failure(core, qp, faulted ? QpFailure::memory_fault : QpFailure::cq_overrun);
    if (fault && qp.is_reliable()) {
        refuse_request(core, qp, {fault->psn, fault->syndrome, fault->status});
    } else if (fault && fault->status == Status::flushed) {
        raise_event(core, qp, AsyncEventType::qp_access_error);  // a WRITE has no completion
    }
    // Earlier READs can be answered only while the program has heard nothing.
    const bool may_go_on = fault && qp.is_reliable() && !fault->reported &&
                           !qp.fault(Side::requester) && !qp.overran_cq;
    if (!may_go_on) {
        if (fault && qp.responder.fatal_request) finish_refusal(core, qp);
        if (qp.overran_cq && qp.state() != QpState::error)
            raise_event(core, qp, AsyncEventType::qp_fatal);
        if (qp.state() != QpState::error) enter_error(core, qp);
    }
    qp.faults = {};
    qp.overran_cq = false;
    qp.trouble.unlink();
}

}  // namespace

void raise_event(Core& core, QueuePair& qp, AsyncEventType type) {
    core.burst.read_payloads();
    core.placement.flush();
    qp.observer.on_event(type);
}

// A QP that has only stopped sending can fail again.
void note_failure(Core& core, QueuePair& qp, QpFailure failure) {
    if (qp.state() == QpState::error) return;
    if (qp.failure != QpFailure::none && qp.state() != QpState::sqe) return;
    qp.failure = failure;
    ++core.counters.qp_failures;
    qp.observer.on_failure();
}

void enter_error(Core& core, QueuePair& qp) {
    const bool is_news = std::exchange(qp.attributes.state, QpState::error) != QpState::error;
    qp.responder.fatal_request.reset();
    responder::abandon_reads(core, qp);
    requester::flush(core, qp);
    responder::flush(core, qp);
    if (is_news && qp.shared_receives != nullptr) {
        raise_event(core, qp, AsyncEventType::last_wqe_reached);
    }
}

void stop_after_send_error(Core& core, QueuePair& qp, Status status) {
    note_failure(core, qp, failure_of_request(status));
    if (qp.is_reliable()) return enter_error(core, qp);
    qp.attributes.state = QpState::sqe;
    requester::flush(core, qp);
}

void refuse_request(Core& core, QueuePair& qp, const FatalRequest& request) {
    ResponderState& state = qp.responder;
    responder::drop_replies_from(qp, request.psn);
    state.refused_duplicate.reset();  // with a later PSN, it would acknowledge this request
    if (qp.state() == QpState::error) {
        return responder::queue_acknowledgement(core, qp, request.psn, request.syndrome);
    }
    const bool access = request.syndrome == syndrome::access_error;
    note_failure(core, qp, access ? QpFailure::access_refused : QpFailure::request_refused);
    state.acknowledgement.reset();
    state.fatal_request = request;
    if (state.replies.empty()) finish_refusal(core, qp);
}

void finish_refusal(Core& core, QueuePair& qp) {
    const FatalRequest request = *qp.responder.fatal_request;
    responder::queue_acknowledgement(core, qp, request.psn, request.syndrome);
    const bool access = request.syndrome == syndrome::access_error;
    if (access) ++core.counters.resp_remote_access_errors;
    if (request.receive_status == Status::flushed) {
        raise_event(core, qp,
                    access ? AsyncEventType::qp_access_error : AsyncEventType::qp_request_error);
    } else {
        responder::fail_receive(core, qp, request.receive_status);
    }
    enter_error(core, qp);
}

void settle(Core& core) {
    core.placement.flush();
    while (QueuePair* qp = core.placement.pop_troubled()) stop_troubled(core, *qp);
    core.unlock_memory();
    core.placement.notify();
}

}  // namespace uroce
