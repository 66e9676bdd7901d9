#include "verbs_provider/link/control_channel.hpp"

namespace uroce::provider {

ControlChannel::ControlChannel(const Device& device, Purpose purpose)
    : link_name_(device.name), socket_(connect_to(device)) {
    if (!socket_) {
        require(errno == ENOENT || errno == ECONNREFUSED, errno);
        fail(ENODEV, "link " + link_name_ + " is not running; start it with `uroce link add`");
    }
    shared_page_ = Mapping::shared(-1, sizeof(Turn), 0, PROT_READ | PROT_WRITE, MAP_ANONYMOUS);
    require(static_cast<bool>(shared_page_), ENOMEM);
    pthread_mutexattr_t attributes;
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    ::pthread_mutex_init(&turn().mutex, &attributes);
    ::pthread_mutexattr_destroy(&attributes);
    entrance_.emplace(device, *this, purpose);
}

void ControlChannel::destroy(abi::Handle handle) {
    const auto answer = try_call(abi::Destroy{.handle = handle});
    if (!abi::means_link_has_gone(answer.error)) check(answer.error, answer.explanation);
}

void ControlChannel::hang_up() {
    const std::lock_guard lock(turn());
    ::shutdown(socket_.get(), SHUT_WR);
    SocketMessage unclaimed;
    while (receive_message(socket_.get(), unclaimed) == 0) {
    }
}

void ControlChannel::check(int error, const std::string& explanation) {
    if (error == 0) return;
    if (!abi::means_link_has_gone(error)) fail(error, explanation);
    if (!departure_reported_.exchange(true)) {
        report("link " + link_name_ + " has stopped; close the device and open it again");
    }
    fail(EIO);
}

void ControlChannel::Turn::lock() {
    // The answer that a dead caller left unread is told apart by its serial.
    if (::pthread_mutex_lock(&mutex) == EOWNERDEAD) ::pthread_mutex_consistent(&mutex);
}

void ControlChannel::Turn::unlock() {
    ::pthread_mutex_unlock(&mutex);
}

}  // namespace uroce::provider
