#include "verbs_provider/link/control_channel.hpp"

#include <algorithm>

#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

struct Entrances {
    std::mutex mutex;
    std::vector<ControlChannel*> all;
};

constexpr auto entrances = process_wide<Entrances>;

// Tries each entrance to the link, until `request_for(entrance)` gets an answer.
template <typename Request>
abi::Answer<typename Request::Reply> call_through(const Device& device,
                                                  Request (*request_for)(const ControlChannel&)) {
    const std::lock_guard lock(entrances().mutex);
    for (ControlChannel* entrance : entrances().all) {
        if (&entrance->device != &device || !entrance->has_its_socket()) continue;
        auto answer = entrance->try_call(request_for(*entrance));
        if (!abi::means_link_has_gone(answer.error)) return answer;
    }
    return {ENODEV};
}

// Tries the link's socket and then each entrance. On failure it is empty, and errno is set.
UniqueFd connect_to(const Device& device) {
    if (UniqueFd socket = abi::connect_to_link(device.socket_path)) return socket;
    const int error = errno;
    auto answer = call_through<abi::OpenConnection>(device, [](const ControlChannel& entrance) {
        return abi::OpenConnection{!entrance.opened_here()};
    });
    if (answer.error == 0 && answer.fds.size() == 1) return std::move(answer.fds.front());
    report(answer.explanation);
    errno = answer.error == ENODEV ? error : answer.error;
    return {};
}

}  // namespace

ControlChannel::ControlChannel(const Device& link, Purpose use)
    : device(link), purpose(use), socket_(connect_to(link)) {
    if (!socket_) {
        require(errno == ENOENT || errno == ECONNREFUSED, errno);
        fail(ENODEV, std::string("link ") + device.name +
                         " is not running; start it with `uroce link add`");
    }
    identity_ = identity_of(socket());
    shared_page_ = Mapping::shared(-1, sizeof(Turn), 0, PROT_READ | PROT_WRITE, MAP_ANONYMOUS);
    require(static_cast<bool>(shared_page_), ENOMEM);
    pthread_mutexattr_t attributes;
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    ::pthread_mutex_init(&turn().mutex, &attributes);
    ::pthread_mutexattr_destroy(&attributes);
    const std::lock_guard lock(entrances().mutex);
    entrances().all.push_back(this);
}

ControlChannel::~ControlChannel() {
    const std::lock_guard lock(entrances().mutex);
    std::erase(entrances().all, this);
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
        report(std::string("link ") + device.name +
               " has stopped; close the device and open it again");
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

std::vector<const Device*> entered_links_out_of_reach() {
    std::vector<const Device*> devices;
    std::unique_lock lock(entrances().mutex);
    for (const ControlChannel* entrance : entrances().all) {
        if (std::ranges::count(devices, &entrance->device) == 0)
            devices.push_back(&entrance->device);
    }
    lock.unlock();
    std::erase_if(devices, [](const Device* device) {
        return ::faccessat(AT_FDCWD, device->socket_path.c_str(), W_OK, AT_EACCESS) == 0;
    });
    std::ranges::sort(devices, {}, &Device::index);
    return devices;
}

bool is_open_for_verbs(const Device& device) {
    const std::lock_guard lock(entrances().mutex);
    return std::ranges::any_of(entrances().all, [&](const ControlChannel* entrance) {
        return &entrance->device == &device && entrance->purpose == Purpose::verbs;
    });
}

std::optional<abi::LinkInfo> describe_through_entrance(const Device& device) {
    const auto answer = call_through<abi::DescribeLink>(
        device, [](const ControlChannel&) { return abi::DescribeLink{}; });
    return answer.error == 0 ? std::optional(answer.reply) : std::nullopt;
}

}  // namespace uroce::provider
