// Makes a flow's work go wrong, and tells the model which failures that excuses.
#include "tests/simulation/flow.hpp"

namespace uroce::test {

using abi::WorkOpcode;

// An unreliable responder drops what a reliable one refuses, and its requester never hears of it.
void Flow::plan_bad_request(Request& request) {
    enum class Flaw : std::uint8_t { local_key, remote_key, length };
    const RoceQp& qp = requester().pair;
    const bool datagram = qp.type == abi::QpType::ud;
    const Flaw flaw =
        random_.one_of({Flaw::local_key, Flaw::length, datagram ? Flaw::length : Flaw::remote_key});
    const std::uint32_t length = flaw == Flaw::length
                                     ? setup_.max_message_bytes + wire::grh_bytes + 1
                                     : 1 + choose_length(WorkOpcode::send) / 2;
    Work& work = request.work;
    work.opcode = WorkOpcode::send;
    request.local = Scatter(random_, requester().host, length);
    work.sges = request.local.sges();
    work.datagram = {setup_.path, responder().number(), default_qkey};
    Inbox& inbox = *to().inboxes[0];
    work.remote = {target_.buffer.address(), target_.buffer.key() ^ 1, inbox.srq_number()};

    if (flaw == Flaw::local_key || (datagram && length > qp.mtu())) {
        for (abi::Sge& sge : work.sges) sge.key ^= 1;
        allow_local_failure(request);
        if (flaw == Flaw::length) request.may_fail_with = {Status::local_length_error};
        return doom(request);
    }
    if (flaw == Flaw::remote_key) {
        work.opcode = random_.one_of({WorkOpcode::write, WorkOpcode::write_with_immediate,
                                      reliable() ? WorkOpcode::read : WorkOpcode::write});
    }
    if (!reliable()) return;
    doom(request);
    const bool too_long = flaw == Flaw::length;
    allow_refusal(request, too_long ? Status::remote_invalid_request : Status::remote_access_error);
    if (too_long) receives_may_fail_with_.insert(Status::local_length_error);
    if (request.takes_receive()) inbox.owe();
}

void Flow::post_with_bad_local_key() {
    if (requester().sends.full()) return;
    ++setup_.requests;
    Request& request =
        requests_.emplace_back(Request{.work = {.id = requests_.size(), .sges = {{0, 8, 0}}}});
    request.work.datagram = {setup_.path, responder().number(), default_qkey};
    allow_local_failure(request);
    doom(request);
    requester().post(request.work);
}

void Flow::doom(Request& request) {
    request.must_fail = true;
    bar_from(request.work.id);
}

void Flow::allow_local_failure(Request& request) {
    disturbed_ = true;
    request.may_fail_with.insert(Status::local_protection_error);
    if (reliable()) from().has_cause_to_fail = true;
}

void Flow::allow_refusal(Request& request, Status status) {
    disturbed_ = to().has_cause_to_fail = true;
    if (reliable()) request.may_fail_with.insert(status);
    if (request.work.opcode == WorkOpcode::write_with_immediate) {
        receives_may_fail_with_.insert(Status::local_access_error);
    }
}

// Only a fence keeps a window valid for the retries of earlier READs. The responder's QP lives.
void Flow::allow_refused_retries() {
    if (!setup_.network_loses && !setup_.network_shuffles) return;
    for (Request& request : in_flight()) {
        if (request.reads_window()) request.may_fail_with.insert(Status::remote_access_error);
    }
}

// The responder's program invalidates the window without waiting for this flow.
void Flow::lose_window() {
    window_state_ = WindowState::changing;
    // The packets of a request that was flushed or abandoned may still arrive.
    for (Request& request : std::span(requests_).subspan(succeeded_)) {
        if (request.uses_window) allow_refusal(request, Status::remote_access_error);
    }
}

// True if copies will fault, and false if the NIC was told, by deregistration or revocation.
bool Flow::take_away(Host& host, Buffer& buffer) {
    if (random_.chance(0.2)) {
        buffer.region.revoke(0, buffer.bytes.size());
        return false;
    }
    if (!host.memory.unmapped.empty() || random_.chance(0.6)) {
        host.engine.registry().keys().remove(buffer.region.grant);
        return false;
    }
    buffer.lost = true;
    host.memory.unmapped = buffer.bytes;
    return true;
}

void Flow::take_memory_away() {
    if (in_flight().empty()) return;
    Request& request = in_flight()[random_.below(in_flight().size())];
    if (request.own_target != nullptr && !request.own_target->is_reused()) {
        const bool unmapped = take_away(responder().host, request.own_target->buffer);
        request.own_target->reuse();
        disturbed_ = true;
        if (reliable() || unmapped) allow_refusal(request, Status::remote_access_error);
    } else if (!request.local.sges().empty() && !request.had_brought_data) {
        request.had_brought_data = request.local.holds_only(request.data);
        take_away(requester().host, request.local.buffer());
        free(request.local);
        allow_local_failure(request);
    }
}

bool Flow::touches_lost_bytes(const Request& request) const {
    const Target& target = request.own_target != nullptr ? *request.own_target : target_;
    return request.uses_target() && !target.is_reused() &&
           target.has_lost(request.offset, request.data.size());
}

void Flow::revoke_a_part() {
    if (in_flight().empty()) return;
    const Request& near = in_flight()[random_.below(in_flight().size())];
    Target& target = near.own_target != nullptr ? *near.own_target : target_;
    if (target.is_reused()) return;
    const auto size = static_cast<std::uint32_t>(target.buffer.bytes.size());
    const auto end = static_cast<std::uint32_t>(near.offset + near.data.size());
    const std::uint32_t start =
        random_.one_of({random_.between(near.offset, end), end, std::max(end, 1U) - 1,
                        std::max(near.offset, 1U) - 1});
    target.revoke(start, random_.one_of({1U, random_.between(1, size - start)}));
    for (Request& request : std::span(requests_).subspan(reliable() ? succeeded_ : 0)) {
        if (!touches_lost_bytes(request)) continue;
        disturbed_ = true;
        if (reliable()) allow_refusal(request, Status::remote_access_error);
    }
}

void Flow::reuse_targets() {
    target_.reuse();
    for (Target& target : own_targets_) target.reuse();
}

void Flow::abandon(const End& end) {
    if (&end == &from()) {
        for (const Request& request : in_flight()) free(request.local);
        retired_ = requests_.size();
    } else if (&end == &to()) {
        reuse_targets();
        if (to().inboxes[0]->is_shared()) return;
        for (const auto& [id, receive] : to().inboxes[0]->take_all()) free(receive);
    }
}

}  // namespace uroce::test
