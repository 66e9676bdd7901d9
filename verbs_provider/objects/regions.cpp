#include "verbs_provider/objects/regions.hpp"

#include "verbs_provider/datapath/memcheck.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/unmapping_calls.hpp"
#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/domains.hpp"

namespace uroce::provider {
namespace {

namespace access = abi::access;
using provider::ours;

Region& ours(ibv_mr* mr) {
    return *static_cast<Region*>(mr);
}

// Drops the flags that are only hints: relaxed ordering permits the strict order that we keep.
std::uint32_t checked_access(unsigned given) {
    const std::uint32_t flags = given & ~(IBV_ACCESS_OPTIONAL_RANGE | unsigned{IBV_ACCESS_HUGETLB});
    require(flags < access::on_demand * 2);
    if ((flags & (access::remote_write | access::remote_atomic)) != 0 &&
        (flags & access::local_write) == 0) {
        fail(EINVAL, "a region that peers may write needs IBV_ACCESS_LOCAL_WRITE too");
    }
    return flags;
}

AddressRange range_of(const Region& region) {
    const auto start = reinterpret_cast<std::uintptr_t>(region.addr);
    return {start, start + region.length};
}

// An on-demand region follows its addresses, whatever is mapped there now or later.
bool is_on_demand(const Region& region) {
    return (region.access & access::on_demand) != 0;
}

Layout layout_of(const Region& region) {
    if (is_on_demand(region)) return {.copy_reason = abi::CopyReason::on_demand};
    return lay_out(range_of(region), (region.access & access::local_write) != 0,
                   ours(region.context).control);
}

bool is_plain(const Region& region, const Layout& layout) {
    return layout.anonymous && region.iova == range_of(region).start &&
           ensure_unmapping_is_hooked();
}

void watch(Region& region, const Layout& layout, const ibv_mr& registered) {
    if (is_on_demand(region)) return;
    ensure_unmapping_is_hooked();
    Context& device = ours(region.context);
    std::function<void()> stop_copying;
    if (is_plain(region, layout)) {
        stop_copying = [&device, key = registered.lkey] {
            device.plain_regions.remove(key);
            device.mailbox.unpack();
        };
    }
    region.watch = std::make_unique<UnmapWatch>(range_of(region), device.lifeline,
                                                registered.handle, std::move(stop_copying));
}

void register_with_nic(Region& region, const Layout& layout, abi::Handle replaces) {
    abi::RegisterRegion request{.pd = region.pd->handle,
                                .replaces = replaces,
                                .address = reinterpret_cast<std::uintptr_t>(region.addr),
                                .length = region.length,
                                .iova = region.iova,
                                .access = region.access,
                                .plain = is_plain(region, layout),
                                .copy_reason = layout.copy_reason,
                                .staged = layout.staged ? layout.staged->handle() : 0};
    std::vector<int> files;
    for (const FileSpan& span : layout.spans) {
        request.spans.at(request.span_count++) = span.place;
        files.push_back(span.file->get());
    }
    ControlChannel& control = ours(region.context).control;
    auto answer = control.try_call(request, files);
    if (answer.error != 0) {
        // The NIC may be unable to map memory that it can still copy. Any other refusal will recur.
        if (request.span_count != 0 || request.staged != 0) {
            request.copy_reason = abi::CopyReason::out_of_resources;
        }
        request.span_count = 0;
        request.staged = 0;
        answer = control.call(request);
    }
    region.handle = answer.reply.handle;
    region.lkey = region.rkey = answer.reply.key;
    show_to_memcheck(region);
}

AddressRange advised_range(ibv_pd* pd, const ibv_sge& range, bool for_writing) {
    Context& device = ours(pd->context);
    const std::lock_guard lock(device.regions_mutex);
    const auto found = device.regions.find(range.lkey);
    require(found != device.regions.end(), ENOENT);
    const Region& region = *found->second;
    require(region.pd->handle == pd->handle, EPERM);
    require(is_on_demand(region));
    require(!for_writing || (region.access & access::local_write) != 0, EPERM);
    const std::uint64_t offset = range.addr - region.iova;
    require(offset <= region.length && range.length <= region.length - offset, EFAULT);
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(region.addr) + offset;
    return {start, start + range.length};
}

}  // namespace

Region describe_region(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                       unsigned given) {
    const std::uint32_t flags = checked_access(given);
    if ((flags & access::zero_based) != 0) iova = 0;
    require(length <= UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(address));
    require(length == 0 || length - 1 <= UINT64_MAX - iova);
    if (!ours(pd->context).control.opened_here()) {
        fail(EINVAL,
             "a forked child cannot register memory with a device that its parent opened: open "
             "the device again in the child");
    }
    return {{pd->context, pd, address, length}, iova, flags, {}, ours(pd).users.use()};
}

ibv_mr* add_region(Region&& described, const Layout& layout) {
    auto region = std::make_unique<Region>(std::move(described));
    register_with_nic(*region, layout, 0);
    Context& device = ours(region->context);
    const int error = attempt([&] {
        watch(*region, layout, *region);
        const std::lock_guard lock(device.regions_mutex);
        device.regions[region->lkey] = region.get();
    });
    if (error != 0) device.control.destroy(region->handle);
    require(error == 0, error);
    if (is_plain(*region, layout)) device.plain_regions.add(region->lkey, range_of(*region));
    return region.release();
}

ibv_mr* register_region(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                        unsigned access) {
    Region region = describe_region(pd, address, length, iova, access);
    const Layout layout = layout_of(region);
    return add_region(std::move(region), layout);
}

void reregister_region(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
                       int access) {
    Region& region = ours(mr);
    require(changes != 0 && (changes & ~IBV_REREG_MR_FLAGS_SUPPORTED) == 0);
    require(!region.device_memory_use, EOPNOTSUPP);
    if ((changes & IBV_REREG_MR_CHANGE_PD) == 0) pd = mr->pd;
    if ((changes & IBV_REREG_MR_CHANGE_ACCESS) == 0) access = static_cast<int>(region.access);
    auto iova = reinterpret_cast<std::uint64_t>(address);
    const bool moves = (changes & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    if (moves) {
        require(address != nullptr && length != 0);
    } else {
        address = mr->addr;
        length = mr->length;
        const bool was_zero_based = (region.access & abi::access::zero_based) != 0;
        iova = was_zero_based ? reinterpret_cast<std::uint64_t>(address) : region.iova;
    }
    require(handle_in(mr->context, pd) != 0);

    Region changed = describe_region(pd, address, length, iova, access);
    if (!moves && region.watch && region.watch->has_lost_memory()) {
        fail(EFAULT, "part of the region has been unmapped, so it must be given a range again");
    }
    const Layout layout = layout_of(changed);
    watch(changed, layout, *mr);
    Context& device = ours(mr->context);
    device.plain_regions.remove(mr->lkey);
    register_with_nic(changed, layout, mr->handle);
    device.mailbox.unpack();
    if (is_plain(changed, layout)) device.plain_regions.add(mr->lkey, range_of(changed));
    const std::lock_guard lock(device.regions_mutex);
    std::swap(region, changed);
}

void deregister_region(ibv_mr* mr) {
    Context& device = ours(mr->context);
    device.plain_regions.remove(mr->lkey);
    device.control.destroy(mr->handle);
    device.mailbox.unpack();  // another thread may have been left a parcel for this memory
    const std::unique_ptr<Region> region(&ours(mr));
    const std::lock_guard lock(device.regions_mutex);
    // Another thread may have been given the key already.
    const auto found = device.regions.find(mr->lkey);
    if (found != device.regions.end() && found->second == region.get()) device.regions.erase(found);
}

void advise_regions(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* ranges,
                    std::uint32_t count) {
    const bool for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    const bool faults = for_writing || advice == IBV_ADVISE_MR_ADVICE_PREFETCH;
    require(faults || advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, EOPNOTSUPP);
    require((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) == 0 && count != 0);
    for (const ibv_sge& advised : std::span(ranges, count)) {
        const AddressRange range = advised_range(pd, advised, for_writing);
        // The NIC has no page table of its own, so pages that are present are ready already.
        require(!faults || populate(range, for_writing) || flags == 0, EFAULT);
    }
}

}  // namespace uroce::provider
