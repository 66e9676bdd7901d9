#include "verbs_provider/events.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <memory>

#include "verbs_provider/completion_queue.hpp"
#include "verbs_provider/context.hpp"

namespace uroce::provider {
namespace {

enum class Reading { event, link_gone, failed };

Reading read_event(int pipe, abi::Event& event) {
    const ssize_t size = ::read(pipe, &event, sizeof event);
    if (size == sizeof event) return Reading::event;
    if (size < 0) return Reading::failed;
    errno = EIO;
    return Reading::link_gone;
}

}  // namespace

void EventTargets::add(abi::Handle handle, void* object) {
    const std::lock_guard lock(mutex_);
    targets_.emplace(handle, Target{object, 0});
}

void* EventTargets::claim(abi::Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = targets_.find(handle);
    if (found == targets_.end()) return nullptr;
    ++found->second.unacknowledged;
    return found->second.object;
}

void EventTargets::acknowledge(abi::Handle handle, std::uint32_t events) {
    const std::lock_guard lock(mutex_);
    const auto found = targets_.find(handle);
    if (found == targets_.end()) return;
    found->second.unacknowledged -= events;
    acknowledged_.notify_all();
}

void EventTargets::remove(abi::Handle handle) {
    std::unique_lock lock(mutex_);
    const Target& target = targets_.at(handle);
    acknowledged_.wait(lock, [&] { return target.unacknowledged <= 0; });
    targets_.erase(handle);
}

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

void raise_missed_event(ibv_cq* cq) {
    attempt([&] {
        int unread = 0;
        if (::ioctl(cq->channel->fd, FIONREAD, &unread) != 0 || unread != 0) return;
        // Not kept open: the pipe must end when the link does.
        const std::string path = "/proc/self/fd/" + std::to_string(cq->channel->fd);
        const UniqueFd writer(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
        std::atomic<abi::Arm>& arm = ours(cq).ring.header().arm;
        if (!writer || arm.exchange(abi::Arm::none) == abi::Arm::none) return;
        const abi::Event event{.object = cq->handle};
        if (::write(writer.get(), &event, sizeof event) < 0) arm.store(abi::Arm::any);
    });
}

int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    abi::Event event{};
    while (read_event(channel->fd, event) == Reading::event) {
        if (void* object = ours(channel->context).event_targets.claim(event.object)) {
            *cq = static_cast<ibv_cq*>(object);
            *cq_context = (*cq)->cq_context;
            ours(*cq).mark_announced();
            return 0;
        }
    }
    return -1;
}

int get_async_event(ibv_context* context, ibv_async_event* event) {
    for (;;) {
        abi::Event raised{};
        const Reading reading = read_event(context->async_fd, raised);
        if (reading == Reading::failed) return -1;
        if (reading == Reading::link_gone) raised = {0, abi::AsyncEventType::device_fatal};
        if (raised.type == abi::AsyncEventType::device_fatal &&
            ours(context).fatal_event_reported.exchange(true)) {
            if (reading == Reading::link_gone) return -1;
            continue;
        }

        *event = {.event_type = static_cast<ibv_event_type>(raised.type)};
        if (raised.object == 0) {
            event->element.port_num = only_port;
            return 0;
        }
        // The union's pointers share their place, so one of them stands for all.
        event->element.qp = static_cast<ibv_qp*>(ours(context).event_targets.claim(raised.object));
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
