#include "verbs_provider/link/entrances.hpp"

#include <algorithm>
#include <mutex>

#include "host_abi/runtime_dir.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/link/control_channel.hpp"

namespace uroce::provider {
namespace {

struct Entrances {
    std::mutex mutex;
    std::vector<const Entrance*> all;
};

constexpr auto entrances = process_wide<Entrances>;

// Tries each entrance to the link, until `request_for(entrance)` gets an answer.
template <typename Request>
abi::Answer<typename Request::Reply> call_through(const Device& device,
                                                  Request (*request_for)(const Entrance&)) {
    const std::lock_guard lock(entrances().mutex);
    for (const Entrance* entrance : entrances().all) {
        if (&entrance->device != &device) continue;
        if (DescriptorIdentity::of(entrance->control.socket()) != entrance->socket) continue;
        auto answer = entrance->control.try_call(request_for(*entrance));
        if (!abi::means_link_has_gone(answer.error)) return answer;
    }
    return {ENODEV};
}

}  // namespace

Entrance::Entrance(const Device& link, ControlChannel& connection, Purpose use)
    : device(link),
      control(connection),
      purpose(use),
      socket(DescriptorIdentity::of(control.socket())) {
    const std::lock_guard lock(entrances().mutex);
    entrances().all.push_back(this);
}

Entrance::~Entrance() {
    const std::lock_guard lock(entrances().mutex);
    std::erase(entrances().all, this);
}

UniqueFd connect_to(const Device& device) {
    if (UniqueFd socket = abi::connect_to_link(device.socket_path)) return socket;
    const int error = errno;
    auto answer = call_through<abi::OpenConnection>(device, [](const Entrance& entrance) {
        return abi::OpenConnection{entrance.opener != ::getpid()};
    });
    if (answer.error == 0 && answer.fds.size() == 1) return std::move(answer.fds.front());
    report(answer.explanation);
    errno = answer.error == ENODEV ? error : answer.error;
    return {};
}

std::vector<const Device*> entered_links() {
    std::vector<const Device*> devices;
    const std::lock_guard lock(entrances().mutex);
    for (const Entrance* entrance : entrances().all) {
        if (std::ranges::count(devices, &entrance->device) == 0)
            devices.push_back(&entrance->device);
    }
    std::ranges::sort(devices, {}, &Device::index);
    return devices;
}

bool is_open_for_verbs(const Device& device) {
    const std::lock_guard lock(entrances().mutex);
    return std::ranges::any_of(entrances().all, [&](const Entrance* entrance) {
        return &entrance->device == &device && entrance->purpose == Purpose::verbs;
    });
}

std::optional<abi::LinkInfo> describe_through_entrance(const Device& device) {
    const auto answer = call_through<abi::DescribeLink>(
        device, [](const Entrance&) { return abi::DescribeLink{}; });
    return answer.error == 0 ? std::optional(answer.reply) : std::nullopt;
}

}  // namespace uroce::provider
