#include "verbs_provider/cm/channel.hpp"

#include <sys/epoll.h>

namespace uroce::provider::cm {

void Source::settle(bool emptied) const {
    char byte = 0;
    if (emptied) require(::read(pipe.get(), &byte, 1) == 1, EPROTO);
}

Channel::Channel() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
    require(static_cast<bool>(epoll_), errno);
}

Source& Channel::source_on(const std::shared_ptr<Link>& link) {
    for (Source& source : sources_) {
        if (source.link == link) return source;
    }
    auto created = link->control.try_call(abi::CmCreateChannel{});
    int error = created.error;
    if (error == 0) {
        require(created.fds.size() == 1, EPROTO);
        Source& source =
            sources_.emplace_back(Source{link, created.reply.handle, std::move(created.fds[0])});
        epoll_event interest{EPOLLIN, {.ptr = &source}};
        if (::epoll_ctl(fd(), EPOLL_CTL_ADD, source.pipe.get(), &interest) == 0) return source;
        error = errno;
        sources_.pop_back();
    }
    if (created.reply.handle != 0) {
        link->control.try_call(abi::CmDestroyChannel{created.reply.handle});
    }
    fail(error, created.explanation);
}

Source* Channel::ready_source() {
    epoll_event ready{};
    require(::epoll_wait(fd(), &ready, 1, 0) >= 0, EBADF);
    return static_cast<Source*>(ready.data.ptr);
}

void Channel::drop_if_spent(Source& source) {
    if (!source.gone || !source.ids.empty()) return;
    stop_watching(source);
    sources_.remove_if([spent = &source](const Source& other) { return &other == spent; });
}

void Channel::close() {
    for (const Source& source : sources_) {
        stop_watching(source);
        source.link->control.try_call(abi::CmDestroyChannel{source.handle});
    }
    sources_.clear();
    epoll_.reset();
}

// The epoll set is the parent's too, so it must stay as it is.
void Channel::disown() {
    sources_.clear();
    inherited_ = true;
}

void Channel::stop_watching(const Source& source) {
    ::epoll_ctl(fd(), EPOLL_CTL_DEL, source.pipe.get(), nullptr);
}

}  // namespace uroce::provider::cm
