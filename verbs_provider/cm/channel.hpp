// An event channel. Its one descriptor is an epoll set over a signal for each link that it has ids
// on, so it is readable exactly while an event waits, with no thread of ours in the program.
//
// The link keeps each signal open, so that it costs the program no descriptor. But the signal then
// leaves the set unnoticed when the link dies, so the set also watches the end of the session.
// That, and news of a link for a listener on a wildcard, can make it readable with no event to
// show.
#pragma once

#include <sys/epoll.h>

#include <map>
#include <set>

#include "verbs_provider/cm/sessions.hpp"

namespace uroce::provider::cm {

struct Id;

// The part of a channel that lies in one link.
struct EventSource {
    std::shared_ptr<Session> session;
    abi::Handle handle;
    std::shared_ptr<UniqueFd> end_of_session;  // shared with other channels
    std::map<abi::Handle, Id*> ids;
    bool gone = false;  // the link has stopped
};

class Channel {
public:
    Channel();

    int fd() const { return epoll_.get(); }
    EventSource& source_on(const std::shared_ptr<Session>& session);
    // A source whose link has an event waiting or has stopped, or else the number of a listener
    // that has news of a link, or neither.
    struct Ready {
        EventSource* source = nullptr;
        std::optional<std::uint32_t> listener;
    };
    Ready ready();
    void watch_news(const UniqueFd& news, std::uint32_t listener);
    void stop_watching_news(const UniqueFd& news) { stop_watching(news); }
    // Lets go of a link that has stopped, once no id is left to hear of it.
    void drop_if_spent(EventSource& source);

    // Destroys the channel in each link, and with it the channel's ids there.
    void close();
    bool closed() const { return !epoll_; }

    // After a fork the ids stay the parent's, as they do with the kernel.
    void disown();
    // This is for a descriptor that the program closed itself, and whose number is in use again.
    void forget_descriptor() { epoll_.release(); }
    bool inherited() const { return inherited_; }

    std::set<std::uint32_t> id_numbers;

private:
    int watch(const UniqueFd& file, std::uint64_t key, std::uint32_t events = EPOLLIN);
    void stop_watching(const UniqueFd& file);

    UniqueFd epoll_;
    std::map<std::uint64_t, EventSource> sources_;  // by their keys in the epoll set
    std::uint64_t last_key_ = 0;
    bool inherited_ = false;
};

}  // namespace uroce::provider::cm
