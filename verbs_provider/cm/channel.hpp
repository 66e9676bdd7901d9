// An event channel. Its descriptor is an epoll set over one pipe for each link that it has ids on,
// so it is readable exactly while an event waits, with no thread of ours in the program.
#pragma once

#include <list>
#include <map>
#include <optional>

#include "verbs_provider/cm/links.hpp"

namespace uroce::provider::cm {

struct Id;

// A channel's half in one link.
struct Source {
    // Takes back the pipe's byte, if the link says that no event is left.
    void settle(bool emptied) const;

    std::shared_ptr<Link> link;
    abi::Handle handle;
    UniqueFd pipe;
    std::map<abi::Handle, Id*> ids;
    bool gone = false;  // the link has stopped
};

class Channel {
public:
    Channel();

    int fd() const { return epoll_.get(); }
    Source& source_on(const std::shared_ptr<Link>& link);
    // Null if no link has anything to say.
    Source* ready_source();
    // Lets go of a link that has stopped, once no id is left to hear of it.
    void drop_if_spent(Source& source);

    // Destroys the links' halves, and with them its ids there.
    void close();
    bool closed() const { return !epoll_; }

    // After a fork the ids stay the parent's, as they do with the kernel.
    void disown();
    // The program closed the descriptor itself, and its number has been given out again.
    void forget_descriptor() { epoll_.release(); }
    bool inherited() const { return inherited_; }

private:
    void stop_watching(const Source& source);

    UniqueFd epoll_;
    std::list<Source> sources_;
    bool inherited_ = false;
};

}  // namespace uroce::provider::cm
