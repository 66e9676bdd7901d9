// Compares a flow's completions and memory with its model.
#include "tests/simulation/flow.hpp"

namespace uroce::test {
namespace {

using abi::WorkOpcode;

bool is_signalled(const Work& work) {
    return (work.flags & abi::send_flag::signalled) != 0;
}

bool begins_with(std::span<const std::byte> bytes, const Bytes& start) {
    return start.empty() || std::memcmp(bytes.data(), start.data(), start.size()) == 0;
}

}  // namespace

void Flow::check_send(const abi::Completion& completion) {
    if (completion.status != Status::success) return check_failed_send(completion);
    while (retired_ != requests_.size() && !is_signalled(requests_[retired_].work)) {
        retire(requests_[retired_++]);
    }
    require(retired_ != requests_.size() && completion.id == retired_,
            "a send completed twice, out of order or unsignalled");
    Request& request = requests_[retired_++];
    require(!request.brings_data() || completion.length == request.data.size(),
            "a READ or an atomic completed with the wrong length");
    retire(request);
}

void Flow::retire(Request& request) {
    require(!has_failed_, "a request succeeded after one had failed");
    require(!request.must_fail, "a request succeeded that had to fail");
    ++succeeded_;
    request.change(settled_);
    if (request.leaves_peers_window) {
        reverse_->window_state_ = *request.leaves_peers_window;
    } else if (request.brings_data()) {
        require(request.had_brought_data.value_or(request.local.holds_only(request.data)),
                "a READ or an atomic brought wrong bytes");
    } else {
        check_landed(request);
    }
    if (!request.had_brought_data) free(request.local);
    // As a server does with a region that it registered for one request. A late copy may yet come.
    if (reliable() && request.own_target != nullptr && !request.own_target->is_reused()) {
        responder().host.engine.registry().keys().remove(request.own_target->buffer.region.grant);
        request.own_target->reuse();
    }
}

// The memory is the program's again, so a NIC that still uses it is found out.
void Flow::free(const Scatter& memory) {
    if (memory.sges().empty()) return;
    memory.clear();
    freed_.push_back(memory);
}

void Flow::check_failed_send(const abi::Completion& completion) {
    while (retired_ < std::min(completion.id, requests_.size()) &&
           !is_signalled(requests_[retired_].work)) {
        retire(requests_[retired_++]);
    }
    require(retired_ != requests_.size() && completion.id == retired_,
            "a send failed twice or out of order");
    const Request& request = requests_[retired_++];
    if (!request.had_brought_data) free(request.local);

    const Status status = completion.status;
    if (std::exchange(has_failed_, true)) {
        return require(status == Status::flushed, "a second request failed, and was not flushed");
    }
    if (status == Status::flushed) {
        return require(from().has_cause_to_fail, "a QP was flushed without a cause");
    }
    const bool is_unanswered =
        status == Status::retries_exceeded || status == Status::remote_operation_error;
    if (!request.may_fail_with.contains(status) && !(is_unanswered && to().has_stopped())) {
        throw std::runtime_error("without a cause, a request ended with ibv_wc_status " +
                                 std::to_string(static_cast<int>(status)));
    }
    if (reliable()) from().has_cause_to_fail = true;
    // A READ can be refused as its responses leave, when later requests have been carried out.
    const bool was_refused =
        status == Status::remote_access_error || status == Status::remote_invalid_request;
    if (was_refused && request.work.opcode != WorkOpcode::read) bar_from(retired_);
}

void Flow::check_landed(const Request& request) const {
    if (!reliable() || !request.uses_target()) return;
    require(request.own_target != nullptr
                ? begins_with(request.own_target->contents(), request.data)
                : target_holds(request.data, request.offset, request.work.id + 1),
            "a completion came before its WRITE had landed");
}

// Leaves out only the bytes that the requests from `first_later` on may have changed.
bool Flow::target_holds(Bytes expected, std::size_t offset, std::size_t first_later) const {
    const Bytes actual = target_.contents();
    for (std::size_t id = first_later; id < std::min(requests_.size(), first_barred_); ++id) {
        const Request& later = requests_[id];
        if (!later.changes_target() || later.own_target != nullptr) continue;
        const std::size_t start = std::max<std::size_t>(offset, later.offset);
        const std::size_t end =
            std::min(offset + expected.size(), later.offset + later.data.size());
        if (start < end) std::copy_n(&actual[start], end - start, &expected[start - offset]);
    }
    return begins_with(std::span(actual).subspan(offset), expected);
}

void Flow::check_receive(const abi::Completion& completion) {
    if (completion.status != Status::success) return check_failed_receive(completion);
    require(!target_.is_reused(), "a receive succeeded after its QP had stopped");
    if (reliable()) return check_reliable_receive(completion);
    check_unreliable_receive(completion);
}

void Flow::check_failed_receive(const abi::Completion& completion) {
    require(
        completion.status == Status::flushed || receives_may_fail_with_.contains(completion.status),
        "a receive failed without a cause");
    Inbox* inbox = to().inboxes.front();
    free((inbox->has_posted(completion.id) ? inbox : to().inboxes.back())->take(completion.id));
}

bool Flow::describes(const abi::Completion& completion, const Request& request) const {
    namespace flag = abi::completion_flag;
    const WorkOpcode opcode = request.work.opcode;
    const bool datagram = requester().pair.type == abi::QpType::ud;
    const unsigned extra = opcode == WorkOpcode::send                   ? 0
                           : opcode == WorkOpcode::send_with_invalidate ? flag::with_invalidate
                                                                        : flag::with_immediate;
    return completion.flags == (extra | (datagram ? flag::grh : 0)) &&
           (extra == 0 || completion.immediate == request.work.immediate) &&
           (completion.opcode == abi::CompletionOpcode::receive) == abi::is_send(opcode) &&
           completion.length == request.data.size() + (datagram ? wire::grh_bytes : 0) &&
           completion.source_qpn == requester().number();
}

void Flow::check_reliable_receive(const abi::Completion& completion) {
    require(received_ != messages_.size(), "a receive completed for no message");
    const std::size_t index = messages_[received_++];
    const Request& request = requests_[index];
    require(describes(completion, request),
            "a receive's completion is not that of the next message");
    const Scatter receive = request.inbox->take(completion.id);
    require(receive.holds_only(request.uses_target() ? Bytes{} : request.data),
            "a receive holds wrong bytes");
    free(receive);
    for (std::size_t i = received_ == 1 ? 0 : messages_[received_ - 2] + 1; i <= index; ++i) {
        if (!requests_[i].brings_data()) check_landed(requests_[i]);
    }
    if (request.work.opcode == WorkOpcode::send_with_invalidate) {
        require(window_.region == nullptr, "a SEND with invalidate left its window bound");
        window_state_ = WindowState::unbound;
    }
}

// A receive may also hold the remains of messages that were cut short.
void Flow::check_unreliable_receive(const abi::Completion& completion) {
    const Scatter receive = to().inboxes[0]->take(completion.id);
    const Bytes bytes = receive.gather();
    require(receive.holds_only(bytes), "bytes landed outside a receive");
    free(receive);
    const auto payload =
        std::span(bytes).subspan(requester().pair.type == abi::QpType::ud ? wire::grh_bytes : 0);
    for (std::size_t i = setup_.network_shuffles ? 0 : received_; i != messages_.size(); ++i) {
        const Request& request = requests_[messages_[i]];
        if (describes(completion, request) &&
            begins_with(request.uses_target() ? request.own_target->contents() : payload,
                        request.data)) {
            require(!delivers_all() || i == received_, "a message was lost on a perfect network");
            received_ = i + 1;
            return;
        }
    }
    require(false, "an unreliable message arrived changed, twice or out of order");
}

bool Flow::finished() const {
    return has_posted_all() && retired_ == requests_.size() &&
           (!delivers_all() || received_ == messages_.size());
}

void Flow::check_end() const {
    for (const End* end : {&from(), &to()}) {
        require(end->has_cause_to_fail || !end->is_in_error(), "a QP died without a cause");
        require(end->is_gone || end->is_in_error() || end->qp.events.empty(),
                "a QP that lives raised an event");
    }
    require(requester().pair.counters.rnr_nak_retry_err == 0 ||
                responder().pair.counters.out_of_buffer != 0,
            "an RNR NAK came though no receive was missing");
    if (is_undisturbed()) {
        const RoceQp& qp = requester().pair;
        require(qp.recovery.retries_left() == qp.attributes.retry_count,
                "progress reloaded no retries");
        require((spare_window_.region != nullptr) == spare_bound_,
                "a bind or an invalidate was lost");
    }
    for (const Scatter& memory : freed_) {
        require(memory.holds_only({}), "memory was written after its work had ended");
    }
    require(target_holds(settled_, 0, succeeded_), "remote memory differs from the model");
    require(received_ == 0 || messages_[received_ - 1] < first_barred_,
            "a message arrived after a request had failed");
    target_.check_left_alone();
    for (const Request& request : requests_) {
        if (request.own_target != nullptr) check_own_target(request);
    }
}

void Flow::check_own_target(const Request& request) const {
    request.own_target->check_left_alone();
    const Bytes landed = request.own_target->contents();
    const auto is_untouched = [](std::byte byte) { return byte == untouched; };
    const auto [sent, got] =
        std::mismatch(request.data.begin(), request.data.end(), landed.begin());
    require(!delivers_all() || sent == request.data.end(), "a WRITE was lost on a perfect network");
    require(std::all_of(got, landed.end(), is_untouched), "a WRITE placed wrong bytes");
    require(request.work.id < first_barred_ || !request.changes_target() ||
                std::all_of(landed.begin(), got, is_untouched),
            "a WRITE landed after a request had failed");
}

}  // namespace uroce::test
