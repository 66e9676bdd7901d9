// The list of devices: one for each running link, followed by the machine's real ones.
#include <algorithm>
#include <memory>
#include <vector>

#include "verbs_provider/attach/imports.hpp"
#include "verbs_provider/attach/journal.hpp"
#include "verbs_provider/attach/loaded.hpp"
#include "verbs_provider/attach/real_library.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"
#include "verbs_provider/link/control_channel.hpp"
#include "verbs_provider/link/running_links.hpp"

using namespace uroce::provider;

namespace {

using RealList = std::unique_ptr<ibv_device*, void (*)(ibv_device**)>;

// Were it to find a link in /sys, the real library would look for a driver.
RealList real_devices(int& count) {
    const HidingLinks hiding;
    return {UROCE_REAL(ibv_get_device_list)(&count), UROCE_REAL(ibv_free_device_list)};
}

// The real library's list, which holds its devices alive, is kept behind the terminator of ours.
ibv_device** get_device_list(int* count) {
    if (count != nullptr) *count = 0;
    std::vector<ibv_device*> devices;
    for (const auto& [device, info] :
         HidingLinks::is_active() ? std::vector<RunningLink>{} : running_links()) {
        // librdmacm takes a device that is open, and leaves the list, to be gone for good.
        if (info || is_open_for_verbs(*device)) devices.push_back(device);
    }
    // Libraries list the devices before they look for anything else of the kernel's.
    if (!devices.empty()) {
        if (!precedes_libc()) claim_imports();
        redirect_librdmacm();
    }
    note_libraries();
    note(Step::listed, "");
    for (const ibv_device* device : devices) note(Step::listed, device->name);

    int real_count = 0;
    RealList real = real_devices(real_count);
    if (real) devices.insert(devices.end(), real.get(), real.get() + real_count);

    auto** list = new ibv_device*[devices.size() + 2]();
    std::copy(devices.begin(), devices.end(), list);
    list[devices.size() + 1] = reinterpret_cast<ibv_device*>(real.release());
    if (count != nullptr) *count = static_cast<int>(devices.size());
    return list;
}

}  // namespace

UROCE_EXPORT ibv_device** ibv_get_device_list(int* count) {
    return c_verb<get_device_list>(count);
}

UROCE_EXPORT void ibv_free_device_list(ibv_device** list) {
    if (list == nullptr) return;
    ibv_device** terminator = list;
    while (*terminator != nullptr) ++terminator;
    if (auto** real = reinterpret_cast<ibv_device**>(terminator[1])) {
        UROCE_REAL(ibv_free_device_list)(real);
    }
    delete[] list;
}

UROCE_EXPORT ibv_context* ibv_import_device(int command_fd) {
    struct stat status {};
    if (::fstat(command_fd, &status) == 0 && S_ISSOCK(status.st_mode)) {
        return unsupported<ibv_context*>();
    }
    // The real library lists the devices, and takes each for one of its own.
    const HidingLinks hiding;
    return UROCE_REAL(ibv_import_device)(command_fd);
}
