// One direction of one connection: its random work, and a model of what that work must do.
//
// The model carries out each request, whole, at the moment it is posted. A reliable connection must
// look the same to its program. An unreliable one may lose messages, but never change one. A
// request may fail only for a cause that the model knows of, and those after it are flushed.
#pragma once

#include <set>

#include "tests/simulation/end.hpp"
#include "tests/simulation/read_watch.hpp"
#include "tests/simulation/target.hpp"

namespace uroce::test {

struct FlowSetup {
    End& from;
    End& to;
    abi::AddressVector path;
    std::uint32_t requests;
    std::uint32_t max_message_bytes;
    bool network_loses;
    bool network_shuffles;  // duplicates or reorders
    double bad_requests;    // the fraction of requests that cannot succeed
};

class Flow {
public:
    Flow(Random& random, FlowSetup setup);

    // The other direction of an RC connection, which binds the window that this one uses.
    void pair_with(Flow& reverse) { reverse_ = &reverse; }

    End& from() const { return setup_.from; }
    End& to() const { return setup_.to; }
    Qp& requester() const { return from().qp; }
    Qp& responder() const { return to().qp; }

    // flow.cpp
    void post_another();
    bool has_posted_all() const { return from().is_gone || requests_.size() == setup_.requests; }

    // flow_mishaps.cpp

    // One more than was planned, which fails before it leaves.
    void post_with_bad_local_key();
    // Deregisters or unmaps the memory of a request in flight, at either end.
    void take_memory_away();
    // The responder's program unmaps a part of a region, at or beside a request in flight.
    void revoke_a_part();
    // The responder's program has learnt that its QP has stopped.
    void reuse_targets();
    // `end` has been reset or destroyed, so its work will never complete.
    void abandon(const End& end);

    // flow_checks.cpp. The checks throw.
    void check_packet(const wire::Packet& packet) { read_watch_.check(requester(), packet); }
    void check_send(const abi::Completion& completion);
    void check_receive(const abi::Completion& completion);
    bool finished() const;
    void check_end() const;

private:
    static constexpr std::size_t none_barred = SIZE_MAX;

    enum class WindowState : std::uint8_t { unbound, changing, bound };

    struct Request {
        Work work;
        Scatter local;
        Bytes data;  // what it carries, or must bring back
        Inbox* inbox = nullptr;
        std::uint32_t offset = 0;      // into `target_`, for data.size() bytes
        Target* own_target = nullptr;  // in place of `target_`. Every unreliable WRITE has one.
        bool uses_window = false;
        std::optional<WindowState> leaves_peers_window;

        std::set<Status> may_fail_with;
        bool must_fail = false;
        std::optional<bool> had_brought_data;  // when its local memory was taken away

        bool uses_target() const {
            return !abi::is_send(work.opcode) && !abi::is_local(work.opcode);
        }
        bool brings_data() const {
            return work.opcode == abi::WorkOpcode::read || abi::is_atomic(work.opcode);
        }
        bool reads_window() const { return uses_window && work.opcode == abi::WorkOpcode::read; }
        bool takes_receive() const {
            return abi::is_send(work.opcode) ||
                   work.opcode == abi::WorkOpcode::write_with_immediate;
        }
        bool changes_target() const {
            return uses_target() && work.opcode != abi::WorkOpcode::read;
        }
        // Carries it out on a copy of `target_`.
        void change(Bytes& memory) const;
        bool overlaps(const Request& other) const {
            return uses_target() && other.uses_target() && own_target == nullptr &&
                   other.own_target == nullptr && offset < other.offset + other.data.size() &&
                   other.offset < offset + data.size();
        }
    };

    bool reliable() const { return requester().pair.is_reliable(); }
    // Nothing has happened that could keep a request from taking effect.
    bool is_undisturbed() const {
        return !disturbed_ && from().is_sending() && !to().has_stopped();
    }
    bool delivers_all() const {
        return is_undisturbed() &&
               (reliable() ||
                !(setup_.network_loses || setup_.network_shuffles || to().inboxes[0]->is_shared()));
    }
    bool is_doomed() const { return first_barred_ != none_barred; }
    void bar_from(std::size_t id) { first_barred_ = std::min(first_barred_, id); }
    std::span<Request> in_flight() { return std::span(requests_).subspan(retired_); }

    abi::WorkOpcode choose_opcode();
    std::uint32_t choose_length(abi::WorkOpcode opcode);
    void plan_local(Request& request);
    void plan_remote(Request& request);
    void give_own_target(Request& request);
    void aim_at_target(Request& request);
    void apply_to_model(Request& request);

    void plan_bad_request(Request& request);
    void doom(Request& request);
    void allow_local_failure(Request& request);
    void allow_refusal(Request& request, Status status);
    void allow_refused_retries();
    void lose_window();
    bool touches_lost_bytes(const Request& request) const;
    bool take_away(Host& host, Buffer& buffer);

    void retire(Request& request);
    void check_failed_send(const abi::Completion& completion);
    void check_failed_receive(const abi::Completion& completion);
    bool describes(const abi::Completion& completion, const Request& request) const;
    void check_reliable_receive(const abi::Completion& completion);
    void check_unreliable_receive(const abi::Completion& completion);
    void check_landed(const Request& request) const;
    bool target_holds(Bytes expected, std::size_t offset, std::size_t first_later) const;
    void check_own_target(const Request& request) const;
    void free(const Scatter& memory);

    Random& random_;
    FlowSetup setup_;
    Flow* reverse_ = nullptr;
    Target target_;
    Bytes model_;    // of `target_`, after all the requests that have been posted
    Bytes settled_;  // the same, after those that have succeeded
    std::deque<Target> own_targets_;
    ReadWatch read_watch_;

    Grant& window_;  // onto `target_`
    WindowState window_state_ = WindowState::unbound;
    Grant& spare_window_;  // the requester binds and invalidates it in turn
    std::uint32_t spare_key_;
    bool spare_bound_ = false;

    std::vector<Request> requests_;
    std::size_t succeeded_ = 0;
    std::size_t retired_ = 0;            // with those that failed or were abandoned
    std::vector<std::size_t> messages_;  // the requests that may complete a receive
    std::size_t received_ = 0;
    std::vector<Scatter> freed_;  // of requests and receives that have ended

    bool disturbed_ = false;
    // A request must fail or was refused, so from this one on none may take effect.
    std::size_t first_barred_ = none_barred;
    bool has_failed_ = false;
    std::set<Status> receives_may_fail_with_;
};

}  // namespace uroce::test
