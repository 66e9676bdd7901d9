// Two engines with connections of every kind, and a bystander that nothing may touch.
#pragma once

#include "tests/fuzz/input.hpp"
#include "tests/roce_engine/support/host.hpp"

namespace uroce::test {

struct Side {
    Side(sim::Network& network, unsigned number, Input& input);

    Host host;
    Srq& srq;
    Srq& xrc_srq;
    std::vector<Buffer*> buffers;
    std::vector<Grant*> windows;
    std::vector<Qp*> qps;  // each is connected to its like on the other side
};

class Engines {
public:
    explicit Engines(Input& input);

    // Work that is nearly always right, and a receive for it.
    Work plausible_work(const Side& from, const Side& to, std::size_t qp);
    void post_some_work();
    // Each reliable QP sends an empty WRITE, and so gets its offer answered if it makes one.
    void agree_on_recovery();
    // As a program may while it is being read, so that a repeated response differs.
    void change_some_memory();
    void run_a_little();

    // Aborts unless the bystander's memory, completions and connection are as they were.
    void check_bystander(bool may_have_been_addressed);

    std::uint32_t bystanders_qpn() const { return bystanders_[1]->number(); }
    // Keys and QP numbers, the bystander's too.
    std::vector<std::uint32_t> names() const;

    sim::Network network;
    std::deque<Side> sides;

private:
    Input& input_;
    Buffer* secret_ = nullptr;
    std::array<Qp*, 2> bystanders_{};
};

// Whether a frame carries any of the bystander's memory.
bool leaks_secret(const Bytes& frame);

}  // namespace uroce::test
