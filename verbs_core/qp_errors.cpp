// How a QP stops, and whom it tells.
#include "verbs_core/verbs.hpp"

namespace uroce {
namespace {

using abi::AsyncEventType;
using abi::QpFailure;
using abi::QpState;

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

QpFailure failure_of_receive(Status status) {
    if (status == Status::local_length_error) return QpFailure::receive_too_small;
    return status == Status::local_access_error ? QpFailure::invalidation_refused
                                                : QpFailure::receive_protection_error;
}

}  // namespace

[[gnu::noinline]] void Verbs::raise_event(QueuePair& qp, AsyncEventType type) {
    reader.read_committed();
    placement.flush();
    qp.observer.on_event(type);
}

// A QP that has only stopped sending can fail again.
void Verbs::note_failure(QueuePair& qp, QpFailure failure) {
    if (qp.state() == QpState::error) return;
    if (qp.failure != QpFailure::none && qp.state() != QpState::sqe) return;
    qp.failure = failure;
    ++counters_.qp_failures;
    qp.observer.on_failure();
}

void Verbs::note_receive_failure(QueuePair& qp, Status status) {
    note_failure(qp, failure_of_receive(status));
}

[[gnu::noinline]] void Verbs::enter_error(QueuePair& qp) {
    const bool is_news = std::exchange(qp.attributes.state, QpState::error) != QpState::error;
    transport_.on_error(qp);
    flush_sends(qp);
    flush_receives(qp);
    if (is_news && qp.receives.shared != nullptr) raise_event(qp, AsyncEventType::last_wqe_reached);
}

[[gnu::noinline]] void Verbs::stop_after_send_error(QueuePair& qp, Status status) {
    note_failure(qp, failure_of_request(status));
    if (qp.is_reliable()) return enter_error(qp);
    qp.attributes.state = QpState::sqe;
    flush_sends(qp);
}

std::uint32_t Verbs::flush_posted(QueuePair& qp) {
    const auto taken = [&qp] { return qp.sends.head() + qp.receives.own.work.head(); };
    const std::uint32_t taken_before = taken();
    qp.state() == QpState::error ? enter_error(qp) : flush_sends(qp);
    transport_.finish_call();
    return taken() - taken_before;
}

void Verbs::stop_troubled(QueuePair& qp) {
    QueuePair::Trouble& trouble = qp.trouble;
    const std::optional<Fault> fault = qp.fault(Side::responder);
    const bool faulted = fault || qp.fault(Side::requester);
    note_failure(qp, faulted ? QpFailure::memory_fault : QpFailure::cq_overrun);
    if (fault && qp.is_reliable()) {
        transport_.on_fault(qp, *fault);
    } else if (fault && fault->status == Status::flushed) {
        raise_event(qp, AsyncEventType::qp_access_error);  // a WRITE has no completion
    }
    // Earlier READs can be answered only while the program has heard nothing.
    const bool may_go_on = fault && qp.is_reliable() && !fault->reported &&
                           !qp.fault(Side::requester) && !trouble.overran_cq;
    if (!may_go_on) {
        if (fault) transport_.finish_refusal(qp);
        if (trouble.overran_cq && qp.state() != QpState::error)
            raise_event(qp, AsyncEventType::qp_fatal);
        if (qp.state() != QpState::error) enter_error(qp);
    }
    trouble.faults = {};
    trouble.overran_cq = false;
    trouble.unlink();
}

void Verbs::settle() {
    placement.flush();
    placement.unpack_unattended_parcels();
    while (QueuePair* qp = placement.pop_troubled()) stop_troubled(*qp);
    if (std::exchange(holds_memory_lock_, false)) registry_.memory_lock().unlock();
    placement.notify();
}

}  // namespace uroce
