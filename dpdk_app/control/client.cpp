// A client's beginning and end, and the end of its objects.
#include "dpdk_app/control/client.hpp"

#include <sys/eventfd.h>

#include "dpdk_app/monitoring/qp_records.hpp"

namespace uroce {

// Our own rights reach further than another user's, and another user could punch holes in
// hugepages. So such a client gets only its own descriptor, and ordinary pages.
Client::Client(Nic& nic, const ucred& peer, Exchange& open)
    : nic_(nic),
      pid_(peer.pid),
      identity_(identify(peer)),
      memory_(peer.uid == ::geteuid() ? peer.pid : 0, open.take_fd(1)),
      doorbell_memory_(SharedMemory::create(
          "uroce-doorbells", nic.dataplane.core_count() * sizeof(abi::DoorbellPage), false)),
      async_events_(nic.loop, async_reader_),
      arenas_(peer.uid == ::geteuid()) {
    doorbells_.pages = reinterpret_cast<abi::DoorbellPage*>(doorbell_memory_.mapping.data());
    open.attach(std::move(async_reader_));
    open.attach(std::move(doorbell_memory_.fd));
    for (unsigned core = 0; core < nic_.dataplane.core_count(); ++core) {
        wake_ups_.push_back(
            checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
        open.attach(wake_ups_.back().get());
        nic_.dataplane.wake_on(wake_ups_.back().get(), core);
    }
    nic_.dataplane.call([this](Engine&) { nic_.dataplane.add(doorbells_); });
}

// The dataplane only lets go. Memory is freed on this thread, afterwards.
Client::~Client() {
    nic_.dataplane.call([this](Engine& engine) {
        std::for_each(objects_.rbegin(), objects_.rend(),
                      [&](const auto& entry) { entry.second->detach(engine); });
        nic_.dataplane.remove(doorbells_);
    });
    for (unsigned core = 0; core < wake_ups_.size(); ++core) {
        nic_.dataplane.stop_waking_on(wake_ups_[core].get(), core);
    }
}

bool Client::serve(Exchange& exchange) {
    using namespace abi;
    return exchange.dispatch<Destroy, AllocatePd, OpenXrcDomain, RegisterRegion, AllocateWindow,
                             CreateChannel, CreateCq, ResizeCq, CreateSrq, ModifySrq, CreateQp,
                             OpenQp, ModifyQp, QueryQp, ChangeMulticast>(*this);
}

abi::Nothing Client::answer(const abi::Destroy& request, Exchange& /*exchange*/) {
    const std::shared_ptr<Object> object = find<Object>(request.handle);
    constexpr long table_and_this_function = 2;
    if (object.use_count() != table_and_this_function) throw Error(EBUSY);
    nic_.dataplane.call([&](Engine& engine) {
        if (object->engine_needs_it()) throw Error(EBUSY);
        object->detach(engine);
    });
    objects_.erase(request.handle);

    const auto is_its_own = [&](const abi::Event& event) { return event.object == request.handle; };
    if (dynamic_cast<EventSource*>(object.get()) != nullptr) async_events_.withdraw(is_its_own);
    if (const auto* cq = dynamic_cast<CqObject*>(object.get())) {
        if (cq->channel) cq->channel->events.withdraw(is_its_own);
        --cq_count_;
    } else if (const auto* qp = dynamic_cast<QpObject*>(object.get())) {
        if (qp->doorbells != nullptr) free_slots_.insert(qp->slot);
    } else if (dynamic_cast<PdObject*>(object.get()) != nullptr) {
        --pd_count_;
    }
    return {};
}

void check_limit(std::uint64_t asked, std::uint64_t limit, const char* what) {
    if (asked <= limit) return;
    throw Error(EINVAL, std::to_string(asked) + " " + what + " is above the limit of " +
                            std::to_string(limit));
}

void throw_exhausted(std::uint32_t limit, const char* what) {
    throw Error(ENOMEM, "all " + std::to_string(limit) + " " + what + " are in use");
}

}  // namespace uroce
