// The lives of sessions, channels, ids and the events that wait for a program.
#include "verbs_core/cm/ids.hpp"

namespace uroce::cm {

using abi::CmEvent;
using abi::Handle;

namespace {

// A request is its listener's event until the program has read it.
Handle subject_of(const CmEvent& event) {
    return event.listener != 0 ? event.listener : event.id;
}

}  // namespace

Ids::SessionId Ids::open_session() {
    const SessionId session = new_handle();
    sessions_[session] = {};
    return session;
}

void Ids::close_session(SessionId session, Time now) {
    now_ = now;
    const auto& channels = sessions_.at(session).channels;
    while (!channels.empty()) run(session, abi::CmDestroyChannel{*channels.begin()});
    sessions_.erase(session);
}

Outcome<abi::Created> Ids::run(SessionId session, const abi::CmCreateChannel&) {
    auto& channels = sessions_.at(session).channels;
    if (channels.size() >= abi::max_cm_channels) return ENOMEM;
    const Handle handle = new_handle();
    channels.insert(handle);
    channels_[handle].session = session;
    return abi::Created{handle};
}

Ids::Done Ids::run(SessionId session, const abi::CmDestroyChannel& request) {
    const Channel& channel = channels_.at(request.channel);
    for (const Handle id : channel.ids) withdraw_all(ids_.at(id));
    while (!channel.ids.empty()) remove(ids_.at(*channel.ids.begin()));
    channels_.erase(request.channel);
    sessions_.at(session).channels.erase(request.channel);
    return 0;
}

Outcome<CmEvent> Ids::run(SessionId, const abi::CmTakeEvent& request) {
    const Events& events = channels_.at(request.channel).events;
    if (events.empty()) return EAGAIN;
    Id& subject = ids_.at(subject_of(events.front()));
    const CmEvent event = withdraw(subject, subject.unread.begin()->first);
    ids_.at(event.id).listener = 0;
    return event;
}

Ids::Done Ids::run(Id& id, const abi::CmDestroy&) {
    for (const CmEvent& event : withdraw_all(id)) {
        if (event.listener != 0) remove(ids_.at(event.id));
    }
    remove(id);
    return 0;
}

Ids::Done Ids::run(Id& id, const abi::CmMigrate& request) {
    const auto move = [&](Id& moved) {
        channels_.at(moved.channel).ids.erase(moved.handle);
        moved.channel = request.channel;
        channels_.at(moved.channel).ids.insert(moved.handle);
    };
    const std::vector<CmEvent> events = withdraw_all(id);
    move(id);
    for (const CmEvent& event : events) {
        move(ids_.at(event.id));
        raise(event);
    }
    return 0;
}

Ids::Done Ids::run(Id& id, const abi::CmLeave& request) {
    auto join = id.unread_joins.lower_bound({request.group, 0});
    while (join != id.unread_joins.end() && join->first == request.group) {
        withdraw(id, (join++)->second);
    }
    return 0;
}

Handle Ids::new_handle() {
    do {
        ++last_handle_;
    } while (last_handle_ == 0 || ids_.contains(last_handle_) || channels_.contains(last_handle_) ||
             sessions_.contains(last_handle_));
    return last_handle_;
}

Ids::Id* Ids::find(SessionId session, Handle handle) {
    const auto found = ids_.find(handle);
    if (found == ids_.end()) return nullptr;
    Id& id = found->second;
    return id.session == session && id.listener == 0 ? &id : nullptr;
}

// Checked wherever a program or a stranger starts something that will raise events.
bool Ids::has_room(SessionId session) const {
    return sessions_.at(session).unread_events < abi::max_cm_unread_events;
}

Ids::Id& Ids::add(const Id& id) {
    ++sessions_.at(id.session).ids;
    channels_.at(id.channel).ids.insert(id.handle);
    return ids_[id.handle] = id;
}

void Ids::remove(Id& id) {
    if (has_connection(id)) connector().release(id.connection, now_);
    if (id.holds_port()) {
        ports_.unbind(id.handle, id.service());
        connector().unbind(id.handle);
    }
    if (id.has_had_requests && closed_listeners_ != nullptr)
        closed_listeners_->add(id.route.source.port, id.session, now_);
    if (id.stage == Stage::listening) --listener_count_;
    resolutions_.erase({id.resolution.next_look_at, id.handle});
    channels_.at(id.channel).ids.erase(id.handle);
    --sessions_.at(id.session).ids;
    ids_.erase(Handle{id.handle});
}

void Ids::raise(const CmEvent& event) {
    Id& id = ids_.at(subject_of(event));
    // As in Linux, a request that its sender abandons is not reported twice: accepting it fails.
    if (id.stage == Stage::unanswered) return;
    ++sessions_.at(id.session).unread_events;
    Events& events = channels_.at(id.channel).events;
    id.unread.emplace(++last_serial_, events.insert(events.end(), event));
    if (event.type == abi::CmEventType::multicast_join) {
        id.unread_joins.emplace(event.group, last_serial_);
    }
    if (events.size() == 1) host_.wake(id.channel);
}

CmEvent Ids::withdraw(Id& id, Serial serial) {
    const Events::iterator place = id.unread.extract(serial).mapped();
    const CmEvent event = *place;
    id.unread_joins.erase({event.group, serial});
    --sessions_.at(id.session).unread_events;
    Events& events = channels_.at(id.channel).events;
    events.erase(place);
    if (events.empty()) host_.lull(id.channel);
    return event;
}

// Returns them, the oldest first.
std::vector<CmEvent> Ids::withdraw_all(Id& id) {
    std::vector<CmEvent> withdrawn;
    while (!id.unread.empty()) withdrawn.push_back(withdraw(id, id.unread.begin()->first));
    return withdrawn;
}

}  // namespace uroce::cm
