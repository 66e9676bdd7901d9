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
    while (retired_ != requests_.size() && !is_signalled(requests_[retired_].work)) {
        retire(requests_[retired_++]);
    }
    require(retired_ != requests_.size() && completion.id == retired_,
            "a send completed twice, out of order or unsignalled");
    const Request& request = requests_[retired_++];
    require(!request.brings_data() || completion.length == request.data.size(),
            "a READ or an atomic completed with the wrong length");
    retire(request);
}

void Flow::retire(const Request& request) {
    if (abi::is_local(request.work.opcode)) {
        if (reverse_ != nullptr && request.work.bind.region_key == reverse_->target_.key()) {
            reverse_->window_state_ = WindowState::bound;
        }
    } else if (request.brings_data()) {
        require(request.local.holds_only(request.data), "a READ or an atomic brought wrong bytes");
    } else {
        check_landed(request);
    }
    // The memory is the program's again, so a NIC that still uses it is found out.
    if (!request.local.sges().empty()) request.local.clear();
}

void Flow::check_landed(const Request& request) const {
    if (!reliable() || !request.uses_target()) return;
    for (const Request& later : std::span(requests_).subspan(request.work.id + 1)) {
        if (later.work.opcode != WorkOpcode::read && later.overlaps(request)) return;
    }
    require(begins_with(std::span(target_.bytes).subspan(request.offset), request.data),
            "a completion came before its WRITE had landed");
}

void Flow::check_receive(const abi::Completion& completion) {
    if (reliable()) return check_reliable_receive(completion);
    check_unreliable_receive(completion);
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
    require(request.inbox->take(completion.id)
                .holds_only(request.uses_target() ? Bytes{} : request.data),
            "a receive holds wrong bytes");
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
    const Scatter receive = setup_.inboxes[0]->take(completion.id);
    const Bytes bytes = receive.gather();
    require(receive.holds_only(bytes), "bytes landed outside a receive");
    const auto payload =
        std::span(bytes).subspan(requester().pair.type == abi::QpType::ud ? wire::grh_bytes : 0);
    for (std::size_t i = setup_.network_shuffles ? 0 : received_; i != messages_.size(); ++i) {
        const Request& request = requests_[messages_[i]];
        if (describes(completion, request) &&
            begins_with(request.uses_target() ? request.own_target->bytes : payload,
                        request.data)) {
            require(!delivers_all() || i == received_, "a message was lost on a perfect network");
            received_ = i + 1;
            return;
        }
    }
    require(false, "an unreliable message arrived changed, twice or out of order");
}

bool Flow::finished() const {
    return retired_ == setup_.requests && (!delivers_all() || received_ == messages_.size());
}

void Flow::check_end() const {
    const QueuePair& qp = requester().pair;
    require(qp.requester.retries_left == qp.attributes.retry_count, "progress reloaded no retries");
    require(begins_with(target_.bytes, model_), "remote memory differs from the model");
    require((spare_window_.region != nullptr) == spare_bound_, "a bind or an invalidate was lost");
    for (const Request& request : requests_) {
        require(request.local.sges().empty() || request.local.holds_only({}),
                "memory was written after its request had completed");
        if (request.own_target == nullptr) continue;
        const Bytes& landed = request.own_target->bytes;
        const auto [sent, got] =
            std::mismatch(request.data.begin(), request.data.end(), landed.begin());
        require(!delivers_all() || sent == request.data.end(),
                "a WRITE was lost on a perfect network");
        require(std::all_of(got, landed.end(), [](std::byte byte) { return byte == untouched; }),
                "an unreliable WRITE placed wrong bytes");
    }
}

}  // namespace uroce::test
