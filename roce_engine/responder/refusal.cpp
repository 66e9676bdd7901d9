// How a responder ends its QP for a request that it cannot carry out.
#include "roce_engine/responder/responder.hpp"

namespace uroce {

using abi::AsyncEventType;
using abi::QpFailure;

[[gnu::noinline]] void Responder::refuse_request(RoceQp& qp, const FatalRequest& request) {
    ResponderState& state = qp.responder;
    drop_replies_from(qp, request.psn);
    if (qp.selective) {
        auto& known = qp.selective->responder;
        if (!known.refused || request.psn.before(*known.refused)) known.refused = request.psn;
        known.held.clear();
    }
    state.refused_duplicate.reset();  // with a later PSN, it would acknowledge this request
    if (qp.state() == abi::QpState::error)
        return queue_acknowledgement(qp, request.psn, request.syndrome);
    const bool access = request.syndrome == wire::syndrome::access_error;
    verbs_.note_failure(qp, access ? QpFailure::access_refused : QpFailure::request_refused);
    state.acknowledgement.reset();
    state.fatal_request = request;
    if (state.replies.empty()) finish_refusal(qp);
}

[[gnu::noinline]] void Responder::finish_refusal(RoceQp& qp) {
    if (!qp.responder.fatal_request) return;
    const FatalRequest request = *qp.responder.fatal_request;
    queue_acknowledgement(qp, request.psn, request.syndrome);
    const bool access = request.syndrome == wire::syndrome::access_error;
    if (access) ++counters_.resp_remote_access_errors;
    if (request.receive_status == Status::flushed) {
        verbs_.raise_event(
            qp, access ? AsyncEventType::qp_access_error : AsyncEventType::qp_request_error);
    } else {
        verbs_.fail_receive(qp, request.receive_status);
    }
    verbs_.enter_error(qp);
}

}  // namespace uroce
