#include "verbs_provider/objects/device_memory.hpp"

#include <cstring>

#include "common/os/mapping.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/memory/shared_files.hpp"
#include "verbs_provider/objects/regions.hpp"

namespace uroce::provider {
namespace {

// A memfd that the NIC maps from the start.
struct DeviceMemory : ibv_dm {
    SharedFd file;
    Mapping memory;
    UseCount regions;
};

DeviceMemory& ours(ibv_dm* dm) {
    return *static_cast<DeviceMemory*>(dm);
}

// As on hardware, device memory is copied in whole 32-bit words.
std::byte* device_memory_at(ibv_dm* dm, std::uint64_t offset, std::size_t length) {
    const Mapping& memory = ours(dm).memory;
    require(offset <= memory.size() && length <= memory.size() - offset, EFAULT);
    require(offset % 4 == 0 && length % 4 == 0);
    return memory.data() + offset;
}

void copy_to_device(ibv_dm* dm, std::uint64_t offset, const void* source, std::size_t length) {
    std::memcpy(device_memory_at(dm, offset, length), source, length);
}

void copy_from_device(void* destination, ibv_dm* dm, std::uint64_t offset, std::size_t length) {
    std::memcpy(destination, device_memory_at(dm, offset, length), length);
}

}  // namespace

ibv_dm* allocate_device_memory(ibv_context* context, ibv_alloc_dm_attr* attributes) {
    require(attributes->comp_mask == 0 && attributes->length != 0);
    require(attributes->length <= max_device_memory_bytes, ENOMEM);
    auto dm = std::make_unique<DeviceMemory>();
    dm->file =
        std::make_shared<UniqueFd>(create_sealed_memfd("uroce-device-memory", attributes->length));
    require(static_cast<bool>(*dm->file), errno);
    dm->memory = Mapping::shared(dm->file->get(), attributes->length);
    require(static_cast<bool>(dm->memory), ENOMEM);
    dm->context = context;
    dm->memcpy_to_dm = c_verb<copy_to_device>;
    dm->memcpy_from_dm = c_verb<copy_from_device>;
    return dm.release();
}

ibv_mr* register_device_memory(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                               unsigned access) {
    DeviceMemory& allocation = ours(dm);
    const std::size_t size = allocation.memory.size();
    require(dm->context == pd->context && offset <= size && length <= size - offset);
    require((access & IBV_ACCESS_ZERO_BASED) != 0 && (access & IBV_ACCESS_ON_DEMAND) == 0);
    Region region = describe_region(pd, allocation.memory.data() + offset, length, 0, access);
    region.device_memory_use = allocation.regions.use();
    Layout layout;
    if (length != 0) layout.spans.push_back({{0, length, offset}, allocation.file});
    ibv_mr* mr = add_region(std::move(region), layout);
    mr->addr = nullptr;  // programs add offsets to it
    return mr;
}

void free_device_memory(ibv_dm* dm) {
    require(ours(dm).regions.none(), EBUSY);
    delete &ours(dm);
}

}  // namespace uroce::provider
