#include "verbs_provider/objects/buffers.hpp"

#include <set>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/memory/shared_block.hpp"

namespace uroce::provider {
namespace {

struct Buffer {
    Buffer(ibv_pd* domain, std::size_t bytes) : pd(domain), size(bytes), memory(bytes) {}

    ibv_pd* pd;
    std::size_t size;
    SharedBlock memory;
};

// The layout of the real library's handles is private, so ours are told apart by their addresses.
struct Handles {
    std::mutex mutex;
    std::set<ibv_buf*> all;
};

constexpr auto handles = process_wide<Handles>;

}  // namespace

bool is_ours(ibv_buf* buffer) {
    const std::lock_guard lock(handles().mutex);
    return handles().all.contains(buffer);
}

void* allocate_buffer(ibv_pd* pd, std::size_t size, ibv_buf** handle) {
    require(handle != nullptr);
    auto buffer = std::make_unique<Buffer>(pd, size);
    const std::lock_guard lock(handles().mutex);
    *handle = *handles().all.insert(reinterpret_cast<ibv_buf*>(buffer.get())).first;
    return buffer.release()->memory.data();
}

void free_buffer(ibv_buf* buffer) {
    const std::unique_ptr<Buffer> freed(reinterpret_cast<Buffer*>(buffer));
    const std::lock_guard lock(handles().mutex);
    handles().all.erase(buffer);
}

void require_within_buffer(ibv_pd* pd, ibv_buf* buffer, const void* address, std::size_t length) {
    require(is_ours(buffer));
    const Buffer& whole = *reinterpret_cast<Buffer*>(buffer);
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                  reinterpret_cast<std::uintptr_t>(whole.memory.data());
    require(pd == whole.pd && offset <= whole.size && length <= whole.size - offset);
}

}  // namespace uroce::provider
