// A client's beginning and end, and the end of its objects.
#include "dpdk_app/clients/client.hpp"

#include <sys/eventfd.h>

#include <ranges>

#include "dpdk_app/clients/descriptor_checks.hpp"
#include "dpdk_app/clients/qp_records.hpp"

namespace uroce {
namespace {

// The pidfd, the lifeline, the two files of /proc and the pipe of events.
constexpr unsigned descriptors_of_a_device = 5;

}  // namespace

// Our own rights reach further than another user's, whose memory is reached by descriptor alone.
Client::Client(Nic& nic, Caller caller, Exchange& open)
    : nic_(nic),
      caller_(std::move(caller)),
      identity_(identify(caller_)),
      for_descriptors_(
          caller_.charge(Resource::descriptors, descriptors_of_a_device + nic.cores.core_count())),
      memory_(caller_.identity.user == ::geteuid() ? caller_.pid() : 0,
              checked_memory_file(open.take_fd(1), caller_.is_guest())),
      on_demand_memory_(memory_, checked_maps_file(open.take_fd(3))),
      doorbell_memory_(SharedMemory::create(
          "uroce-doorbells", abi::mailbox_offset(nic.cores.core_count()) + sizeof(abi::Mailbox),
          false)),
      mailbox_(*reinterpret_cast<abi::Mailbox*>(doorbell_memory_.mapping.data() +
                                                abi::mailbox_offset(nic.cores.core_count())),
               memory_, nic.cores.core_count() == 1),
      async_events_(nic.loop, async_reader_),
      arenas_(caller_) {
    doorbells_.pages = reinterpret_cast<abi::DoorbellPage*>(doorbell_memory_.mapping.data());
    doorbells_.mailbox = &mailbox_;
    open.attach(std::move(async_reader_));
    open.attach(std::move(doorbell_memory_.fd));
    for (unsigned core = 0; core < nic_.cores.core_count(); ++core) {
        wake_ups_.push_back(
            checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
        open.attach(wake_ups_.back().get());
        nic_.cores.wake_on(wake_ups_.back().get(), core);
    }
    Cores& cores = nic_.cores;
    try {
        cores.call_each(cores.all(), [this](unsigned core) { nic_.cores.add(doorbells_, core); });
    } catch (...) {
        cores.call_each(cores.all(),
                        [this](unsigned core) { nic_.cores.remove(doorbells_, core); });
        throw;
    }
}

// The dataplane only lets go. Memory is freed on this thread, afterwards. Nothing here allocates,
// since a want of memory may be why the client ends.
Client::~Client() {
    Cores& cores = nic_.cores;
    Registry& registry = cores.registry();
    for (const auto& [handle, object] : objects_) object->await_voice(cores);
    if (!multicast_groups_.empty()) {
        detach_objects(cores.all());
    } else {
        // The first core comes last, so that no QP outlives its keys.
        for (unsigned core = cores.core_count(); core-- != 0;) detach_objects(only_core(core));
    }
    const auto forget = [&](unsigned core) {
        for (const auto& [handle, object] : objects_) object->forget(registry, only_core(core));
        cores.remove(doorbells_, core);
    };
    cores.call_each(cores.all(), std::ref(forget));
    for (unsigned core = 0; core < wake_ups_.size(); ++core) {
        nic_.cores.stop_waking_on(wake_ups_[core].get(), core);
    }
    if (memory_.was_found_gone()) nic_.qp_failures.note_death(identity_);
}

// Those that need no other cores than these.
void Client::detach_objects(CoreSet cores) {
    const auto detach = [&] {
        Registry& registry = nic_.cores.registry();
        const CoreGuard guard(registry.memory_lock());
        for (const auto& [handle, object] : std::views::reverse(objects_)) {
            if ((object->cores(nic_.cores.all()) & ~cores) == 0) object->detach(registry);
        }
    };
    nic_.cores.call(cores, std::ref(detach));
}

bool Client::serve(Exchange& exchange) {
    using namespace abi;
    return exchange
        .dispatch<Destroy, AllocatePd, OpenXrcDomain, RegisterRegion, AllocateWindow, CreateChannel,
                  CreateCq, ReserveRing, ResizeCq, RaiseCqEvent, CreateSrq, ModifySrq, CreateQp,
                  OpenQp, ModifyQp, QueryQp, ChangeMulticast, StageSpans>(*this);
}

abi::Nothing Client::answer(const abi::Destroy& request, Exchange& /*exchange*/) {
    const std::shared_ptr<Object> object = find<Object>(request.handle);
    constexpr long table_and_this_function = 2;
    if (object.use_count() != table_and_this_function) throw Error(EBUSY);
    withdraw(*object);
    objects_.erase(request.handle);

    if (dynamic_cast<EventSource*>(object.get()) != nullptr) async_events_.withdraw(request.handle);
    if (const auto* cq = dynamic_cast<CqObject*>(object.get())) {
        if (cq->channel) cq->channel->events.withdraw(request.handle);
    } else if (const auto* qp = dynamic_cast<QpObject*>(object.get())) {
        if (qp->doorbells != nullptr) free_slots_.insert(qp->slot);
    }
    return {};
}

void Client::withdraw(Object& object) {
    Cores& cores = nic_.cores;
    Registry& registry = cores.registry();
    const CoreSet first = object.cores(cores.all());
    if (first == 0) return;
    object.await_voice(cores);
    cores.call(first, [&] {
        {
            const CoreGuard guard(registry.memory_lock());
            if (object.is_in_use()) throw Error(EBUSY);
            object.detach(registry);
        }
        object.forget(registry, first);
    });
    cores.call_each(cores.all() & ~first,
                    [&](unsigned core) { object.forget(registry, only_core(core)); });
}

void check_limit(std::uint64_t asked, std::uint64_t limit, const char* what) {
    if (asked <= limit) return;
    throw Error(EINVAL, std::to_string(asked) + " " + what + " is above the limit of " +
                            std::to_string(limit));
}

}  // namespace uroce
