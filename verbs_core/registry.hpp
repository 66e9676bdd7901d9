// A link's keys, QPs, SRQs and multicast groups, by the numbers that packets name them with.
//
// The host owns the objects, and keeps them in place until it has removed them. It calls the
// registry only while no dataplane core runs, so the cores read the tables with no lock.
#pragma once

#include <map>

#include "verbs_core/memory/key_table.hpp"
#include "verbs_core/transport.hpp"

namespace uroce {

class Verbs;

class Registry {
public:
    // The seed chooses QP numbers, and keys too unless they have a source of their own.
    Registry(std::uint64_t seed, Randomness::Source key_source);

    // Before the link has any object.
    void add_core(Verbs& verbs);
    unsigned core_count() const { return static_cast<unsigned>(cores_.size()); }
    unsigned core_of(Qpn number) const { return static_cast<std::uint32_t>(number) % core_count(); }
    // This is fixed, so it may be asked for while the cores run.
    const Transport& transport() const;

    KeyTable& keys() { return keys_; }
    CoreLock& memory_lock() { return memory_lock_; }  // see Verbs::lock_memory
    QueuePair* find_qp(Qpn number) const { return qps_.find(static_cast<std::uint32_t>(number)); }
    ReceiveQueue* find_srq(std::uint32_t number) const { return srqs_.find(number); }
    std::span<QueuePair* const> members_of(const Gid& group) const;

    // These choose the number. The host keeps within the limits of host_abi/limits.hpp.
    void add(QueuePair& qp);
    void add(ReceiveQueue& srq);
    // A QP must have left its multicast groups.
    void remove(QueuePair& qp);
    void remove(ReceiveQueue& srq);

    // Changes nothing if it refuses. This is in qp_states.cpp, and its rules are in qp_rules.cpp.
    std::optional<Refusal> modify(QueuePair& qp, const abi::QpAttributes& wanted,
                                  std::uint32_t mask, Time now);

    // These return an errno, or 0.
    int attach(QueuePair& qp, const Gid& group);
    int detach(QueuePair& qp, const Gid& group);
    void detach_from_all(QueuePair& qp);

private:
    std::optional<Refusal> check_modification(const QueuePair& qp, const abi::QpAttributes& wanted,
                                              std::uint32_t mask) const;
    Transport& transport_of(const QueuePair& qp) const;
    std::uint32_t next_number();

    KeyTable keys_;
    NumberTable<QueuePair> qps_;
    NumberTable<ReceiveQueue> srqs_;
    std::map<Gid, std::vector<QueuePair*>> multicast_groups_;
    CoreLock memory_lock_;
    std::vector<Verbs*> cores_;
    std::uint32_t last_number_;
    std::uint64_t last_serial_ = 0;
    IntrusiveList<QpLink<QueuePair>> xrc_receivers_;
};

}  // namespace uroce
