// One direction of one connection: its random work, and a model of what that work must do.
//
// The model carries out each request, whole, at the moment it is posted. A reliable connection must
// look the same to its program. An unreliable one may lose messages, but never change one.
#pragma once

#include "tests/simulation/scatter.hpp"

namespace uroce::test {

// A receive queue, shared or not, that is given a receive for each message sooner or later.
class Inbox {
public:
    Inbox(Host& host, WorkProducer& ring, std::uint32_t srq_number, std::uint32_t receive_bytes)
        : host_(host), ring_(ring), srq_number_(srq_number), receive_bytes_(receive_bytes) {}

    std::uint32_t srq_number() const { return srq_number_; }
    bool is_shared() const { return srq_number_ != 0; }

    void owe() { ++owed_; }
    void pay(lab::Random& random) {
        if (owed_ == 0 || ring_.full()) return;
        --owed_;
        const Scatter& scatter = posted_[next_id_] = Scatter(random, host_, receive_bytes_);
        ring_.post_receive(next_id_++, scatter.sges());
    }

    Scatter take(std::uint64_t id) {
        const auto found = posted_.find(id);
        require(found != posted_.end(), "a receive completed twice, or on the wrong queue");
        require(is_shared() || found == posted_.begin(), "receives completed out of order");
        return std::move(posted_.extract(found).mapped());
    }

private:
    Host& host_;
    WorkProducer& ring_;
    std::uint32_t srq_number_;
    std::uint32_t receive_bytes_;
    std::uint32_t owed_ = 0;
    std::uint64_t next_id_ = std::uint64_t{srq_number_} << 32;
    std::map<std::uint64_t, Scatter> posted_;
};

struct FlowSetup {
    Qp& requester;
    Qp& responder;
    std::vector<Inbox*> inboxes;  // more than one only for XRC
    abi::AddressVector path;
    std::uint32_t requests;
    std::uint32_t max_message_bytes;
    bool network_loses;
    bool network_shuffles;  // duplicates or reorders
};

class Flow {
public:
    Flow(lab::Random& random, FlowSetup setup);

    // The other direction of an RC connection, which binds the window that this one uses.
    void pair_with(Flow& reverse) { reverse_ = &reverse; }

    Qp& requester() const { return setup_.requester; }
    Qp& responder() const { return setup_.responder; }

    // flow.cpp
    void post_another();
    bool has_posted_all() const { return requests_.size() == setup_.requests; }

    // flow_checks.cpp. The checks throw.
    void check_send(const abi::Completion& completion);
    void check_receive(const abi::Completion& completion);
    bool finished() const;
    void check_end() const;

private:
    struct Request {
        Work work;
        Scatter local;
        Bytes data;  // what it carries, or must bring back
        Inbox* inbox = nullptr;
        std::uint32_t offset = 0;      // into `target_`, for data.size() bytes
        Buffer* own_target = nullptr;  // an unreliable WRITE has one to itself

        bool uses_target() const {
            return !abi::is_send(work.opcode) && !abi::is_local(work.opcode);
        }
        bool brings_data() const {
            return work.opcode == abi::WorkOpcode::read || abi::is_atomic(work.opcode);
        }
        bool overlaps(const Request& other) const {
            return uses_target() && other.uses_target() &&
                   offset < other.offset + other.data.size() && other.offset < offset + data.size();
        }
    };
    enum class WindowState : std::uint8_t { unbound, changing, bound };

    bool reliable() const { return requester().pair.is_reliable(); }
    bool delivers_all() const {
        return reliable() ||
               !(setup_.network_loses || setup_.network_shuffles || setup_.inboxes[0]->is_shared());
    }

    abi::WorkOpcode choose_opcode();
    std::uint32_t choose_length(abi::WorkOpcode opcode);
    void plan_local(Request& request);
    void plan_remote(Request& request);
    void aim_at_target(Request& request);
    void apply_to_model(Request& request);

    void retire(const Request& request);
    bool describes(const abi::Completion& completion, const Request& request) const;
    void check_reliable_receive(const abi::Completion& completion);
    void check_unreliable_receive(const abi::Completion& completion);
    void check_landed(const Request& request) const;

    lab::Random& random_;
    FlowSetup setup_;
    Flow* reverse_ = nullptr;
    Buffer& target_;
    Bytes model_;  // of `target_`

    Grant& window_;  // onto `target_`
    WindowState window_state_ = WindowState::unbound;
    Grant& spare_window_;  // the requester binds and invalidates it in turn
    std::uint32_t spare_key_;
    bool spare_bound_ = false;

    std::vector<Request> requests_;
    std::size_t retired_ = 0;
    std::vector<std::size_t> messages_;  // the requests that take a receive
    std::size_t received_ = 0;
};

}  // namespace uroce::test
