// A client's beginning and end, and the end of its objects.
#include "dpdk_app/clients/client.hpp"

#include <sys/eventfd.h>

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
    nic_.cores.call([this](Registry&) { nic_.cores.add(doorbells_); });
}

// The dataplane only lets go. Memory is freed on this thread, afterwards.
Client::~Client() {
    nic_.cores.call([this](Registry& registry) {
        std::for_each(objects_.rbegin(), objects_.rend(),
                      [&](const auto& entry) { entry.second->detach(registry); });
        nic_.cores.remove(doorbells_);
    });
    for (unsigned core = 0; core < wake_ups_.size(); ++core) {
        nic_.cores.stop_waking_on(wake_ups_[core].get(), core);
    }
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
    nic_.cores.call([&](Registry& registry) {
        if (object->is_in_use()) throw Error(EBUSY);
        object->detach(registry);
    });
    objects_.erase(request.handle);

    if (dynamic_cast<EventSource*>(object.get()) != nullptr) async_events_.withdraw(request.handle);
    if (const auto* cq = dynamic_cast<CqObject*>(object.get())) {
        if (cq->channel) cq->channel->events.withdraw(request.handle);
    } else if (const auto* qp = dynamic_cast<QpObject*>(object.get())) {
        if (qp->doorbells != nullptr) free_slots_.insert(qp->slot);
    }
    return {};
}

void check_limit(std::uint64_t asked, std::uint64_t limit, const char* what) {
    if (asked <= limit) return;
    throw Error(EINVAL, std::to_string(asked) + " " + what + " is above the limit of " +
                            std::to_string(limit));
}

}  // namespace uroce
