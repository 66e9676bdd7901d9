#include "verbs_provider/objects/events.hpp"

#include <unistd.h>

#include <memory>

#include "verbs_provider/objects/completion_queue.hpp"
#include "verbs_provider/objects/context.hpp"

namespace uroce::provider {
namespace {

// What a thread needs after its wait, during which the program may have closed the device.
struct Waiter {
    Waiter(ibv_context* context, int fd)
        : pipe(fd), targets(ours(context).event_targets), flusher(ours(context).flusher) {}

    int pipe;
    std::shared_ptr<EventTargets> targets;
    std::shared_ptr<Flusher> flusher;
};

int no_more_events() {
    errno = EIO;
    return -1;
}

}  // namespace

ibv_comp_channel* create_channel(ibv_context* context) {
    auto channel = std::make_unique<Channel>();
    auto created = ours(context).control.create(abi::CreateChannel{});
    require(created.fds.size() == 1, EPROTO);
    channel->pipe = std::move(created.fds.front());
    channel->context = context;
    channel->fd = channel->pipe.get();
    channel->handle = created.keep();
    return channel.release();
}

void destroy_channel(ibv_comp_channel* channel) {
    require(ours(channel)->cqs.none(), EBUSY);
    ours(channel->context).control.destroy(ours(channel)->handle);
    delete ours(channel);
}

int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    const Waiter waiter(channel->context, channel->fd);
    const abi::Handle handle = ours(channel)->handle;
    for (;;) {
        abi::Event event{};
        const ssize_t size = ::read(waiter.pipe, &event, sizeof event);
        if (size < 0) return -1;
        if (size != sizeof event) {
            event.object = waiter.flusher->take_cq_event(handle);
            if (event.object == 0) return no_more_events();
        }
        if (void* object = waiter.targets->claim(event.object)) {
            *cq = static_cast<ibv_cq*>(object);
            *cq_context = (*cq)->cq_context;
            ours(*cq).mark_announced();
            return 0;
        }
    }
}

int get_async_event(ibv_context* context, ibv_async_event* event) {
    const Waiter waiter(context, context->async_fd);
    for (;;) {
        abi::Event raised{};
        const ssize_t size = ::read(waiter.pipe, &raised, sizeof raised);
        if (size < 0) return -1;
        if (size != sizeof raised) {
            if (!waiter.flusher->take_fatal_event()) return no_more_events();
            raised = {0, abi::AsyncEventType::device_fatal};
        }

        *event = {.event_type = static_cast<ibv_event_type>(raised.type)};
        if (raised.object == 0) {
            event->element.port_num = only_port;
            return 0;
        }
        // The union's pointers share their place, so one of them stands for all.
        event->element.qp = static_cast<ibv_qp*>(waiter.targets->claim(raised.object));
        if (event->element.qp != nullptr) return 0;
    }
}

EventSubject subject_of(const ibv_async_event& event) {
    const auto subject = [](const auto* object) {
        return EventSubject{object->context, object->handle};
    };
    switch (event.event_type) {
        case IBV_EVENT_CQ_ERR:
            return subject(event.element.cq);
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_COMM_EST:
        case IBV_EVENT_SQ_DRAINED:
        case IBV_EVENT_QP_LAST_WQE_REACHED:
            return subject(event.element.qp);
        case IBV_EVENT_SRQ_LIMIT_REACHED:
            return subject(event.element.srq);
        default:
            return {};
    }
}

}  // namespace uroce::provider
