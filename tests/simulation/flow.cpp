// Makes up a flow's work.
#include "tests/simulation/flow.hpp"

namespace uroce::test {
namespace {

using abi::WorkOpcode;

}  // namespace

Flow::Flow(Random& random, FlowSetup setup)
    : random_(random),
      setup_(setup),
      target_(random, responder().host, 2 * setup_.max_message_bytes),
      model_(random_bytes(random, target_.buffer.bytes.size())),
      settled_(model_),
      window_(responder().host.make_window(Grant::Kind::window_type_2)),
      spare_window_(requester().host.make_window(Grant::Kind::window_type_2)),
      spare_key_(static_cast<std::uint32_t>(spare_window_.key)) {
    std::copy(model_.begin(), model_.end(), target_.buffer.bytes.begin());
}

void Flow::post_another() {
    if (has_posted_all() || requester().sends.full()) return;
    Request request{{.id = requests_.size(), .opcode = choose_opcode()}};
    Work& work = request.work;
    if (work.id + 1 != setup_.requests && random_.chance(0.4)) work.flags = 0;
    if (random_.chance(0.05)) work.flags |= abi::send_flag::fence;
    if (random_.chance(setup_.bad_requests)) {
        plan_bad_request(request);
    } else if (abi::is_local(work.opcode)) {
        plan_local(request);
    } else {
        plan_remote(request);
    }
    requester().post(work);
    requests_.push_back(std::move(request));
}

WorkOpcode Flow::choose_opcode() {
    // Programs often give a window back right behind their last READ through it.
    if (window_state_ == WindowState::bound && random_.chance(0.5)) {
        const bool has_read = !in_flight().empty() && in_flight().back().reads_window();
        return has_read ? WorkOpcode::send_with_invalidate : WorkOpcode::read;
    }
    for (;;) {
        const auto opcode = static_cast<WorkOpcode>(random_.below(16));
        if (opcode == WorkOpcode::send_with_invalidate && window_state_ != WindowState::bound) {
            continue;
        }
        if (abi::supports(requester().pair.type, opcode)) return opcode;
        if (reliable())
            return random_.one_of({WorkOpcode::send, WorkOpcode::write, WorkOpcode::read});
    }
}

std::uint32_t Flow::choose_length(WorkOpcode opcode) {
    if (abi::is_atomic(opcode) || opcode == WorkOpcode::atomic_write) return wire::atomic_bytes;
    const RoceQp& qp = requester().pair;
    const std::uint32_t most = qp.type == abi::QpType::ud
                                   ? std::min(qp.mtu(), setup_.max_message_bytes)
                                   : setup_.max_message_bytes;
    const std::uint32_t near_mtu = random_.between(1, 3) * qp.mtu() + random_.below(3) - 1;
    return std::min(most, random_.one_of({random_.below(5), random_.below(inline_bytes_per_entry),
                                          near_mtu, random_.between(0, most)}));
}

void Flow::plan_local(Request& request) {
    Work& work = request.work;
    const auto bind = [&](std::uint32_t key, const Buffer& buffer, std::uint32_t access) {
        work.opcode = WorkOpcode::bind_window;
        work.bind = {buffer.address(), buffer.bytes.size(), key,
                     (key + 1) & 0xff, buffer.key(),        access};
        return (key & ~0xffU) | work.bind.new_key;
    };
    if (reverse_ != nullptr && reverse_->window_state_ == WindowState::unbound) {
        reverse_->window_state_ = WindowState::changing;
        request.leaves_peers_window = WindowState::bound;
        bind(static_cast<std::uint32_t>(reverse_->window_.key), reverse_->target_.buffer,
             remote_access | random_.one_of({0U, abi::access::zero_based}));
    } else if (reverse_ != nullptr && reverse_->window_state_ == WindowState::bound &&
               setup_.bad_requests > 0) {
        reverse_->lose_window();
        request.leaves_peers_window = WindowState::unbound;
        work.opcode = WorkOpcode::local_invalidate;
        work.immediate = static_cast<std::uint32_t>(reverse_->window_.key);
    } else if (std::exchange(spare_bound_, !spare_bound_)) {
        work.opcode = WorkOpcode::local_invalidate;
        work.immediate = spare_key_;
    } else {
        spare_key_ = bind(spare_key_, random_buffer(random_, requester().host, 8), remote_access);
    }
}

void Flow::plan_remote(Request& request) {
    Work& work = request.work;
    const std::uint32_t length = choose_length(work.opcode);
    request.data = random_bytes(random_, length);
    request.local = Scatter(random_, requester().host, length);
    work.sges = request.local.sges();
    work.immediate = static_cast<std::uint32_t>(random_.bits());
    work.datagram = {setup_.path, responder().number(), default_qkey};
    if (!request.brings_data()) {
        const bool goes_inline = work.opcode == WorkOpcode::atomic_write ||
                                 (length <= inline_bytes_per_entry && random_.chance(0.5));
        if (goes_inline) {
            work.inline_data = request.data;
        } else {
            request.local.fill(request.data);
        }
    }
    if (work.opcode == WorkOpcode::send_with_invalidate) {
        work.immediate = static_cast<std::uint32_t>(window_.key);
        window_state_ = WindowState::changing;
        if (random_.chance(0.3)) work.flags |= abi::send_flag::fence;
        if ((work.flags & abi::send_flag::fence) == 0) allow_refused_retries();
    }

    const bool is_read_or_write = work.opcode == WorkOpcode::read || abi::is_write(work.opcode);
    if (is_read_or_write && (!reliable() || random_.chance(0.3))) {
        give_own_target(request);
    } else if (request.uses_target()) {
        aim_at_target(request);
        apply_to_model(request);
    }

    Inbox* inbox = to().inboxes[random_.below(to().inboxes.size())];
    work.remote.srq_number = inbox->srq_number();
    if (request.takes_receive() && !is_doomed() && !to().is_gone) {
        request.inbox = inbox;
        messages_.push_back(work.id);
        inbox->owe();
        if (!reliable() || random_.chance(0.8)) inbox->pay(random_);
    }
    if (touches_lost_bytes(request)) {
        allow_refusal(request, Status::remote_access_error);
        doom(request);
    }
}

void Flow::give_own_target(Request& request) {
    Target& target = own_targets_.emplace_back(random_, responder().host, request.data.size() + 1);
    if (request.brings_data()) std::ranges::copy(request.data, target.buffer.bytes.begin());
    request.own_target = &target;
    request.work.remote = target.buffer.remote();
}

void Flow::aim_at_target(Request& request) {
    Work& work = request.work;
    const bool is_read = work.opcode == WorkOpcode::read;
    const bool one_word = !is_read && !abi::is_write(work.opcode);
    request.offset = one_word ? wire::atomic_bytes * random_.below(4)
                              : random_.below(model_.size() - request.data.size());
    work.remote = target_.buffer.remote(request.offset);
    request.uses_window = window_state_ == WindowState::bound && random_.chance(0.7);
    if (request.uses_window) {
        work.remote = {window_.iova + request.offset, static_cast<std::uint32_t>(window_.key)};
    }
    if (is_read) return;
    // Only a fence keeps a READ from seeing what later requests write.
    for (const Request& earlier : in_flight()) {
        if (earlier.work.opcode == WorkOpcode::read && earlier.overlaps(request)) {
            work.flags |= abi::send_flag::fence;
        }
    }
}

void Flow::apply_to_model(Request& request) {
    const std::byte* at = &model_[request.offset];
    if (request.brings_data()) std::copy_n(at, request.data.size(), request.data.begin());
    if (abi::is_atomic(request.work.opcode)) {
        abi::SendEntry::Remote& operands = request.work.remote;
        operands.compare_or_add = random_.one_of({wire::load<std::uint64_t>(at), random_.bits()});
        operands.swap = random_.bits();
    }
    request.change(model_);
}

void Flow::Request::change(Bytes& memory) const {
    if (!changes_target() || own_target != nullptr) return;
    std::byte* at = &memory[offset];
    if (!brings_data()) {
        std::ranges::copy(data, at);
        return;
    }
    const auto original = wire::load<std::uint64_t>(at);
    if (work.opcode == WorkOpcode::fetch_add) {
        wire::store(at, original + work.remote.compare_or_add);
    } else if (work.remote.compare_or_add == original) {
        wire::store(at, work.remote.swap);
    }
}

}  // namespace uroce::test
