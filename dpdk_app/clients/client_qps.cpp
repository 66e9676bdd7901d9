// Queue pairs.
#include "common/os/clock.hpp"
#include "dpdk_app/clients/client.hpp"

namespace uroce {
namespace {

using abi::QpType;

bool sends(QpType type) {
    return type != QpType::xrc_receive;
}
bool receives(QpType type) {
    return type == QpType::rc || type == QpType::uc || type == QpType::ud;
}

// A queue of no entries gets one, so that every QP that can have a ring has it.
abi::RingShape send_shape(const abi::CreateQp& request) {
    if (!sends(request.type)) return {};
    check_limit(request.send_entries, abi::max_qp_entries, "send queue entries");
    check_limit(request.send_sges, abi::max_sges, "gather entries");
    if (request.inline_bytes > abi::max_inline_bytes) throw Error(EINVAL);  // programs probe for it
    return abi::send_ring_shape(request.send_entries, request.send_sges, request.inline_bytes);
}

abi::RingShape receive_shape(const abi::CreateQp& request) {
    if (!receives(request.type) || request.srq != 0) return {};
    check_limit(request.receive_entries, abi::max_qp_entries, "receive queue entries");
    check_limit(request.receive_sges, abi::max_sges, "scatter entries");
    return abi::receive_ring_shape(request.receive_entries, request.receive_sges);
}

std::optional<PeerClaims::Peer> new_remote_peer(const Registry& registry, const QueuePair& qp,
                                                const abi::ModifyQp& request) {
    const Gid& address = request.attributes.path.destination;
    if ((request.mask & abi::qp_mask::path) == 0 || registry.transport().has_address(address))
        return {};
    const bool new_number = (request.mask & abi::qp_mask::destination_qpn) != 0;
    return std::pair(address, (new_number ? request.attributes : qp.attributes).destination_qpn);
}

}  // namespace

// Finds the objects that a new QP uses, and holds them.
QpSetup Client::gather(const abi::CreateQp& request, QpObject& object) {
    QpSetup setup{.type = request.type,
                  .block_own_multicast = request.block_own_multicast != 0,
                  .owner = caller_.identity,
                  .hold_quota = caller_.account->hold_quota};
    if (request.type == QpType::xrc_receive) {
        object.xrc_domain = find<XrcDomainObject>(request.domain);
        setup.domain = object.xrc_domain->shared->domain;
        return setup;
    }
    if (!receives(request.type) && request.type != QpType::xrc_send) throw Error(EOPNOTSUPP);

    const auto use = [&object](auto used) {
        object.uses.push_back(used);
        return used;
    };
    setup.domain = use(find<PdObject>(request.domain))->domain;
    setup.send_cq = &*use(find<CqObject>(request.send_cq))->queue;
    if (!receives(request.type)) return setup;
    setup.receive_cq = &*use(find<CqObject>(request.receive_cq))->queue;
    if (request.srq != 0) {
        setup.shared_receives = &use(find<SrqObject>(request.srq))->queue;
        if (setup.shared_receives->xrc_cq != nullptr)
            throw Error(EINVAL, "an XRC SRQ serves only XRC QPs");
    }
    return setup;
}

abi::CreatedQp Client::answer(const abi::CreateQp& request, Exchange& exchange) {
    Registry& registry = nic_.cores.registry();
    if (const auto refusal = registry.transport().check_type(request.type))
        throw Error(refusal->error, refusal->explanation);
    const auto object = make<QpObject>(nic_.peer_claims, nic_.stopping);
    QpSetup setup = gather(request, *object);
    const abi::RingShape send = send_shape(request);
    const abi::RingShape receive = receive_shape(request);
    const std::size_t receive_at = abi::WorkRing::bytes_for(send);
    RingMemory& memory = object->memory;
    if (sends(request.type)) {
        memory = arenas_.allocate(receive_at + abi::WorkRing::bytes_for(receive));
        setup.send_ring = memory.optional_ring(send);
        setup.receive_ring = memory.optional_ring(receive, receive_at);
        // The lowest slots are the cheapest to ring.
        std::uint32_t next = free_slots_.empty() ? doorbells_.qps.size() : *free_slots_.begin();
        object->slot = doorbells_.qps.choose_number([&] { return next++ % abi::max_qps; });
        object->doorbells = &doorbells_;
    }
    object->shared = std::make_shared<SharedQp>();
    object->shared->failure_log = &nic_.qp_failures;
    object->shared->creator = identity_;
    object->shared->holders = {object.get()};
    setup.observer = object->shared.get();
    object->shared->qp = registry.transport().make_qp(setup);
    QueuePair& qp = object->qp();

    registry.add(qp);
    nic_.cores.await_turns();
    if (memory) {
        doorbells_.qps.insert(object->slot, qp);
        free_slots_.erase(object->slot);
        exchange.attach(memory.fd());
    } else {
        object->xrc_domain->shared->qps[qp.number] = object->shared;
    }
    return {.handle = keep(object),
            .qpn = static_cast<std::uint32_t>(qp.number),
            .doorbell_slot = object->slot,
            .send_ring = memory.place(send),
            .receive_ring = memory.place(receive, receive_at)};
}

abi::CreatedQp Client::answer(const abi::OpenQp& request, Exchange& /*exchange*/) {
    const auto object = make<QpObject>(nic_.peer_claims, nic_.stopping);
    object->xrc_domain = find<XrcDomainObject>(request.xrc_domain);
    const auto& qps = object->xrc_domain->shared->qps;
    const auto found = qps.find(Qpn{request.qpn});
    if (found == qps.end()) throw Error(EINVAL, "that XRC domain has no receive QP of that number");
    object->shared = found->second.lock();
    nic_.cores.call(only_core(object->qp().core),
                    [&] { object->shared->holders.push_back(object.get()); });
    return {keep(object), request.qpn};
}

abi::Nothing Client::answer(const abi::ModifyQp& request, Exchange& /*exchange*/) {
    QueuePair& qp = find<QpObject>(request.qp)->qp();
    Registry& registry = nic_.cores.registry();
    const auto peer = nic_.has_guests ? new_remote_peer(registry, qp, request) : std::nullopt;
    const CoreSet rivals = peer ? nic_.peer_claims.cores_of_rivals(*peer, qp) : 0;
    nic_.cores.await_voice(qp);
    nic_.cores.call(only_core(qp.core) | rivals, [&] {
        if (peer && nic_.peer_claims.is_another_users(*peer, qp)) {
            throw Error(EADDRINUSE, "another user's QP is connected to that peer's QP");
        }
        const auto refusal = registry.modify(qp, request.attributes, request.mask, monotonic_now());
        if (refusal) throw Error(refusal->error, refusal->explanation);
        if ((request.mask & abi::qp_mask::path) != 0) nic_.peer_claims.release(qp);
        if (peer) nic_.peer_claims.claim(*peer, qp);
    });
    return {};
}

abi::QpAttributes Client::answer(const abi::QueryQp& request, Exchange& /*exchange*/) {
    const QueuePair& qp = find<QpObject>(request.qp)->qp();
    abi::QpAttributes attributes{};
    nic_.cores.call(only_core(qp.core), [&] { attributes = qp.query(); });
    return attributes;
}

abi::Nothing Client::answer(const abi::ChangeMulticast& request, Exchange& /*exchange*/) {
    QueuePair& qp = find<QpObject>(request.qp)->qp();
    const bool attaching = request.attach != 0;
    if (attaching && !multicast_groups_.contains(request.group))
        multicast_groups_.emplace(request.group,
                                  Membership{caller_.charge(Resource::multicast_groups)});
    const std::uint32_t groups_before = qp.multicast_groups;
    int error = 0;
    Registry& registry = nic_.cores.registry();
    nic_.cores.call(nic_.cores.all(), [&] {
        error = attaching ? registry.attach(qp, request.group) : registry.detach(qp, request.group);
    });
    if (const auto joined = multicast_groups_.find(request.group);
        joined != multicast_groups_.end()) {
        joined->second.qps += qp.multicast_groups - groups_before;
        if (joined->second.qps == 0) multicast_groups_.erase(joined);
    }
    if (error != 0) throw Error(error);
    return {};
}

}  // namespace uroce
