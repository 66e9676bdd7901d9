#include "verbs_provider/device.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>
#include <vector>

#include "host_abi/sysfs_paths.hpp"
#include "verbs_provider/cm/device_node.hpp"
#include "verbs_provider/discovery/entrances.hpp"
#include "verbs_provider/discovery/interfaces.hpp"
#include "verbs_provider/discovery/kernel_paths.hpp"
#include "verbs_provider/discovery/running_links.hpp"
#include "verbs_provider/real_library.hpp"

namespace uroce::provider {
namespace {

// Set while the real library runs code that lists devices and takes each for one of its own.
thread_local bool hiding_links = false;

// Its address marks a device as ours. The real library leaves that field null.
ibv_context* mark(ibv_device* /*device*/, int /*fd*/) {
    return nullptr;
}

// The newest first. Only ever grows, so it is read without a lock.
std::atomic<Device*> listed_devices = nullptr;

}  // namespace

Device& device_for(const abi::RuntimeDir& runtime, const std::string& name,
                   const abi::LinkInfo& link) {
    static std::uint32_t last_index = 1U << 30;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    std::string socket_path = runtime.socket_path(name);
    for (Device* device = listed_devices; device != nullptr; device = device->older) {
        if (device->socket_path == socket_path && device->started_at_ns == link.started_at_ns) {
            device->guid = link.guid;
            return *device;
        }
    }
    const abi::SysfsPaths paths(runtime, name);
    Device& device = *new Device();
    device.socket_path = std::move(socket_path);
    device.guid = link.guid;
    device.started_at_ns = link.started_at_ns;
    device.index = ++last_index;
    device._ops._dummy1 = mark;
    device.node_type = IBV_NODE_CA;
    device.transport_type = IBV_TRANSPORT_IB;
    name.copy(device.name, sizeof device.name - 1);
    name.copy(device.dev_name, sizeof device.dev_name - 1);
    paths.verbs.copy(device.dev_path, sizeof device.dev_path - 1);
    paths.device.copy(device.ibdev_path, sizeof device.ibdev_path - 1);
    device.older = listed_devices;
    listed_devices = &device;
    return device;
}

const Device* listed_link(std::string_view name) {
    const Device* device = listed_devices;
    while (device != nullptr && device->name != name) device = device->older;
    return device;
}

Device* listed_link_at(std::string_view socket_path) {
    Device* device = listed_devices;
    while (device != nullptr && device->socket_path != socket_path) device = device->older;
    return device;
}

bool is_ours(const ibv_device* device) {
    return device->_ops._dummy1 == mark;
}

// The real library's list, which holds its devices alive, is kept behind the terminator of ours.
ibv_device** get_device_list(int* count) {
    if (count != nullptr) *count = 0;
    std::vector<ibv_device*> devices;
    for (const auto& [device, info] : hiding_links ? std::vector<RunningLink>{} : running_links()) {
        // librdmacm takes a device that is open, and leaves the list, to be gone for good.
        if (info || is_open_for_verbs(*device)) devices.push_back(device);
    }
    // Libraries list the devices before they look for anything else of the kernel's.
    if (!devices.empty()) {
        redirect_librdmacm();
        redirect_kernel_paths();
        redirect_interface_list();
    }

    int real_count = 0;
    std::unique_ptr<ibv_device*, void (*)(ibv_device**)> real(
        UROCE_REAL(ibv_get_device_list)(&real_count), UROCE_REAL(ibv_free_device_list));
    if (real) devices.insert(devices.end(), real.get(), real.get() + real_count);

    auto** list = new ibv_device*[devices.size() + 2]();
    std::copy(devices.begin(), devices.end(), list);
    list[devices.size() + 1] = reinterpret_cast<ibv_device*>(real.release());
    if (count != nullptr) *count = static_cast<int>(devices.size());
    return list;
}

void free_device_list(ibv_device** list) {
    if (list == nullptr) return;
    ibv_device** terminator = list;
    while (*terminator != nullptr) ++terminator;
    if (auto** real = reinterpret_cast<ibv_device**>(terminator[1])) {
        UROCE_REAL(ibv_free_device_list)(real);
    }
    delete[] list;
}

ibv_context* import_device(int command_fd) {
    struct stat status {};
    if (::fstat(command_fd, &status) == 0 && S_ISSOCK(status.st_mode)) {
        return unsupported<ibv_context*>();
    }
    hiding_links = true;
    ibv_context* context = UROCE_REAL(ibv_import_device)(command_fd);
    hiding_links = false;
    return context;
}

}  // namespace uroce::provider
