// One end of a connection: its QP, its receives, and whether it has a reason to fail.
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
    bool has_posted(std::uint64_t id) const { return posted_.contains(id); }

    void owe() { ++owed_; }
    void pay(Random& random) {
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

    // For a QP's own queue, whose receives a reset discards.
    std::map<std::uint64_t, Scatter> take_all() {
        owed_ = 0;
        return std::exchange(posted_, {});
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

struct End {
    bool is_in_error() const { return !is_gone && qp.pair.state() == abi::QpState::error; }
    bool has_stopped() const { return is_gone || is_in_error(); }
    bool is_sending() const { return !has_stopped() && qp.pair.state() != abi::QpState::sqe; }

    Qp& qp;
    std::vector<Inbox*> inboxes;  // more than one only for XRC
    // Its program stopped it, or it was given work that may fail, by either end.
    bool has_cause_to_fail = false;
    // It was reset or destroyed. A QP that is connected again gets a new End.
    bool is_gone = false;
};

}  // namespace uroce::test
