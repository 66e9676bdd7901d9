#include "verbs_provider/link/device.hpp"

#include <mutex>

#include "host_abi/sysfs_paths.hpp"

namespace uroce::provider {
namespace {

// This function's address marks a device as ours, in a field that the real library leaves null.
ibv_context* mark(ibv_device* /*device*/, int /*fd*/) {
    return nullptr;
}

// This list has the newest device first. It only ever grows, so it is read without a lock.
std::atomic<Device*> listed_devices = nullptr;

}  // namespace

Device& device_for(const abi::RuntimeDir& runtime, const std::string& name,
                   const abi::LinkInfo& link) {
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
    device.index = index_beyond_kernels(name + std::to_string(link.started_at_ns));
    device._ops._dummy1 = mark;
    device.node_type = link.is_iwarp() ? IBV_NODE_RNIC : IBV_NODE_CA;
    device.transport_type = link.is_iwarp() ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    name.copy(device.name, sizeof device.name - 1);
    name.copy(device.dev_name, sizeof device.dev_name - 1);
    paths.verbs.copy(device.dev_path, sizeof device.dev_path - 1);
    paths.device.copy(device.ibdev_path, sizeof device.ibdev_path - 1);
    device.older = listed_devices;
    listed_devices = &device;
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

}  // namespace uroce::provider
