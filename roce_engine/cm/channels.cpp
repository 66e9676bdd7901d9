// The lives of sessions, channels, ids and the events that wait for a program.
#include <algorithm>
#include <cerrno>

#include "roce_engine/cm/manager.hpp"

namespace uroce::cm {

using abi::CmEvent;
using abi::Handle;

namespace {

// A request is its listener's event until the program has read it.
Handle subject_of(const CmEvent& event) {
    return event.listener != 0 ? event.listener : event.id;
}

bool any_event(const CmEvent&) {
    return true;
}

}  // namespace

template <typename Predicate>
std::vector<CmEvent> Manager::withdraw(Id& id, Predicate chosen) {
    std::vector<CmEvent> withdrawn;
    if (id.unread_events == 0) return withdrawn;
    std::erase_if(channels_.at(id.channel).events, [&](const CmEvent& event) {
        if (subject_of(event) != id.handle || !chosen(event)) return false;
        withdrawn.push_back(event);
        return true;
    });
    for (const CmEvent& event : withdrawn) count_as_read(event);
    return withdrawn;
}

Manager::SessionId Manager::open_session() {
    const SessionId session = new_handle();
    sessions_[session] = {};
    return session;
}

void Manager::close_session(SessionId session, Time now) {
    now_ = now;
    const auto& channels = sessions_.at(session).channels;
    while (!channels.empty()) run(session, abi::CmDestroyChannel{*channels.begin()});
    sessions_.erase(session);
}

Outcome<abi::Created> Manager::run(SessionId session, const abi::CmCreateChannel&) {
    auto& channels = sessions_.at(session).channels;
    if (channels.size() >= abi::max_cm_channels) return ENOMEM;
    const Handle handle = new_handle();
    channels.insert(handle);
    channels_[handle].session = session;
    return abi::Created{handle};
}

Manager::Done Manager::run(SessionId session, const abi::CmDestroyChannel& request) {
    const Channel& channel = channels_.at(request.channel);
    for (const CmEvent& event : channel.events) count_as_read(event);
    while (!channel.ids.empty()) remove(ids_.at(*channel.ids.begin()));
    channels_.erase(request.channel);
    sessions_.at(session).channels.erase(request.channel);
    return 0;
}

Outcome<abi::CmTakenEvent> Manager::run(SessionId, const abi::CmTakeEvent& request) {
    std::deque<CmEvent>& events = channels_.at(request.channel).events;
    if (events.empty()) return EAGAIN;
    const CmEvent event = events.front();
    events.pop_front();
    count_as_read(event);
    ids_.at(event.id).listener = 0;
    return abi::CmTakenEvent{event, settle(request.channel)};
}

Outcome<abi::CmWithdrawn> Manager::run(Id& id, const abi::CmDestroy&) {
    const Handle channel = id.channel;
    for (const CmEvent& event : withdraw(id, any_event)) {
        if (event.listener != 0) remove(ids_.at(event.id));
    }
    remove(id);
    return abi::CmWithdrawn{settle(channel)};
}

Outcome<abi::CmWithdrawn> Manager::run(Id& id, const abi::CmMigrate& request) {
    const Handle old_channel = id.channel;
    const auto move = [&](Id& moved) {
        channels_.at(moved.channel).ids.erase(moved.handle);
        moved.channel = request.channel;
        channels_.at(moved.channel).ids.insert(moved.handle);
    };
    const std::vector<CmEvent> events = withdraw(id, any_event);
    move(id);
    for (const CmEvent& event : events) {
        move(ids_.at(event.id));
        raise(event);
    }
    return abi::CmWithdrawn{settle(old_channel)};
}

Outcome<abi::CmWithdrawn> Manager::run(Id& id, const abi::CmLeave& request) {
    withdraw(id, [&](const CmEvent& event) {
        return event.type == abi::CmEventType::multicast_join && event.group == request.group;
    });
    return abi::CmWithdrawn{settle(id.channel)};
}

Handle Manager::new_handle() {
    do {
        ++last_handle_;
    } while (last_handle_ == 0 || ids_.contains(last_handle_) || channels_.contains(last_handle_) ||
             sessions_.contains(last_handle_));
    return last_handle_;
}

Manager::Id* Manager::find(SessionId session, Handle handle) {
    const auto found = ids_.find(handle);
    if (found == ids_.end()) return nullptr;
    Id& id = found->second;
    return id.session == session && id.listener == 0 ? &id : nullptr;
}

// Checked wherever a program or a stranger starts something that will raise events.
bool Manager::has_room(SessionId session) const {
    return sessions_.at(session).unread_events < abi::max_cm_unread_events;
}

Manager::Id& Manager::add(const Id& id) {
    ++sessions_.at(id.session).ids;
    channels_.at(id.channel).ids.insert(id.handle);
    return ids_[id.handle] = id;
}

void Manager::remove(Id& id) {
    if (connection_of(id) != nullptr) connections_.release(id.connection, now_);
    if (id.holds_port()) ports_.unbind(id.handle, id.service());
    if (id.has_had_requests) closed_listeners_[id.route.source.port] = {id.session, now_};
    resolutions_.erase(id.handle);
    channels_.at(id.channel).ids.erase(id.handle);
    --sessions_.at(id.session).ids;
    ids_.erase(Handle{id.handle});
}

void Manager::raise(const CmEvent& event) {
    Id& id = ids_.at(subject_of(event));
    // As in Linux, a request that its sender abandons is not reported twice: accepting it fails.
    if (id.stage == Stage::unanswered) return;
    ++id.unread_events;
    ++sessions_.at(id.session).unread_events;
    Channel& channel = channels_.at(id.channel);
    channel.events.push_back(event);
    if (!std::exchange(channel.awake, true)) host_.wake(id.channel);
}

void Manager::count_as_read(const CmEvent& event) {
    Id& id = ids_.at(subject_of(event));
    --id.unread_events;
    --sessions_.at(id.session).unread_events;
}

// True if the program must now be told that the channel is empty.
bool Manager::settle(Handle handle) {
    Channel& channel = channels_.at(handle);
    return channel.events.empty() && std::exchange(channel.awake, false);
}

}  // namespace uroce::cm
