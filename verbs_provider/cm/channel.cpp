#include "verbs_provider/cm/channel.hpp"

#include <algorithm>

namespace uroce::provider::cm {
namespace {

// Linux lets a file wake at most 500 epoll sets that are themselves in a set, and 100 or 50 where
// they are nested more deeply. So each descriptor for a session's end serves only a few channels.
constexpr long channels_for_each_end_of_session = 32;

// In a key of the epoll set, beside a listener's number.
constexpr std::uint64_t news_bit = 1ULL << 63;

}  // namespace

Channel::Channel() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
    require(static_cast<bool>(epoll_), errno);
}

EventSource& Channel::source_on(const std::shared_ptr<Session>& session) {
    for (auto& [key, source] : sources_) {
        if (source.session == session) return source;
    }
    std::shared_ptr<UniqueFd> end = session->newest_end_of_session.lock();
    const bool needs_end = !end || end.use_count() > channels_for_each_end_of_session;
    auto created = session->control.try_call(abi::CmCreateChannel{needs_end});
    const std::uint64_t key = ++last_key_;
    int error = created.error;
    if (error == 0) {
        require(created.fds.size() == (needs_end ? 2 : 1), EPROTO);
        if (needs_end) {
            end = std::make_shared<UniqueFd>(std::move(created.fds[1]));
            session->newest_end_of_session = end;
        }
        error = watch(created.fds[0], key);
    }
    if (error == 0) error = watch(*end, key);
    if (error == 0) {
        session->has_had_channels = true;
        return sources_[key] = {session, created.reply.handle, end};
    }
    if (created.reply.handle != 0) {
        session->control.try_call(abi::CmDestroyChannel{created.reply.handle});
    }
    fail(error, created.explanation);
}

Channel::Ready Channel::ready() {
    epoll_event ready{};
    require(::epoll_wait(fd(), &ready, 1, 0) >= 0, EBADF);
    const std::uint64_t key = ready.data.u64;
    if ((key & news_bit) != 0) return {.listener = static_cast<std::uint32_t>(key)};
    // A signal can outlive its source, while a program that is being spawned holds a copy of it.
    const auto found = sources_.find(key);
    return {found == sources_.end() ? nullptr : &found->second};
}

void Channel::watch_news(const UniqueFd& news, std::uint32_t listener) {
    watch(news, news_bit | listener, EPOLLHUP);
}

void Channel::drop_if_spent(EventSource& source) {
    if (!source.gone || !source.ids.empty()) return;
    stop_watching(*source.end_of_session);
    sources_.erase(std::ranges::find(sources_, &source, [](auto& entry) { return &entry.second; }));
}

void Channel::close() {
    for (const auto& [key, source] : sources_) {
        stop_watching(*source.end_of_session);
        source.session->control.try_call(abi::CmDestroyChannel{source.handle});
    }
    sources_.clear();
    epoll_.reset();
}

// The epoll set is the parent's too, so it must stay as it is.
void Channel::disown() {
    sources_.clear();
    id_numbers.clear();
    inherited_ = true;
}

// Returns an errno, or 0.
int Channel::watch(const UniqueFd& file, std::uint64_t key, std::uint32_t events) {
    epoll_event interest{events, {.u64 = key}};
    return ::epoll_ctl(fd(), EPOLL_CTL_ADD, file.get(), &interest) == 0 ? 0 : errno;
}

void Channel::stop_watching(const UniqueFd& file) {
    ::epoll_ctl(fd(), EPOLL_CTL_DEL, file.get(), nullptr);
}

}  // namespace uroce::provider::cm
