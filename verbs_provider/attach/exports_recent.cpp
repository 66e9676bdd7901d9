// Exported verbs that are newer than the oldest headers we build with, up to rdma-core 65. Those
// that take only a DMA handle or a counter stay with the real library, which made it.
#include <infiniband/verbs.h>

#include "verbs_provider/attach/real_library.hpp"
#include "verbs_provider/objects/buffers.hpp"
#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/queries.hpp"
#include "verbs_provider/objects/regions.hpp"

struct ibv_comp_cntr;
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_dmah;
struct ibv_dmah_init_attr;
struct ibv_mr_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

using namespace uroce::provider;

namespace {

// The layout of ibv_mr_init_attr. An older program's is shorter, so only the members that the mask
// names may be read.
struct RegionAttributes {
    static constexpr std::uint64_t has_iova = 1, has_address = 2, has_buffer = 32;
    std::size_t length;
    int access;
    std::uint64_t mask;
    std::uint64_t iova;
    void* address;
    int dma_buf;
    std::uint64_t dma_buf_offset;
    ibv_dmah* dma_handle;
    ibv_buf* buffer;
};

ibv_mr* register_described(ibv_pd* pd, const RegionAttributes* given) {
    constexpr std::uint64_t supported =
        RegionAttributes::has_iova | RegionAttributes::has_address | RegionAttributes::has_buffer;
    require((given->mask & ~supported) == 0, EOPNOTSUPP);
    require((given->mask & RegionAttributes::has_address) != 0);
    if ((given->mask & RegionAttributes::has_buffer) != 0) {
        require_within_buffer(pd, given->buffer, given->address, given->length);
    }
    const std::uint64_t iova = (given->mask & RegionAttributes::has_iova) != 0
                                   ? given->iova
                                   : reinterpret_cast<std::uintptr_t>(given->address);
    return register_region(pd, given->address, given->length, iova, given->access);
}

}  // namespace

UROCE_EXPORT ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* attributes) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_mr_ex, pd, attributes);
    return c_verb<register_described>(pd, reinterpret_cast<const RegionAttributes*>(attributes));
}

UROCE_EXPORT int ibv_query_port_speed(ibv_context* context, uint32_t port, uint64_t* speed) {
    FORWARD_UNLESS_OURS(context, ibv_query_port_speed, context, port, speed);
    return c_verb<query_port_speed>(port, speed);
}

UROCE_EXPORT ibv_dmah* ibv_alloc_dmah(ibv_context* context, ibv_dmah_init_attr* attributes) {
    FORWARD_UNLESS_OURS(context, ibv_alloc_dmah, context, attributes);
    return unsupported<ibv_dmah*>();
}

UROCE_EXPORT int ibv_dm_export_dmabuf_fd(ibv_dm* dm) {
    FORWARD_UNLESS_OURS(dm->context, ibv_dm_export_dmabuf_fd, dm);
    return minus_one_on(unsupported<int>());
}

UROCE_EXPORT void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buffer) {
    FORWARD_UNLESS_OURS(pd->context, ibv_alloc_buf, pd, size, buffer);
    return c_verb<allocate_buffer>(pd, size, buffer);
}

UROCE_EXPORT void ibv_free_buf(ibv_buf* buffer) {
    FORWARD_UNLESS_OURS(buffer, ibv_free_buf, buffer);
    c_verb<free_buffer>(buffer);
}

UROCE_EXPORT int ibv_export_buf_dmabuf_fd(ibv_buf* buffer) {
    FORWARD_UNLESS_OURS(buffer, ibv_export_buf_dmabuf_fd, buffer);
    errno = ENODATA;  // the answer for any buffer that is not a dma-buf
    return -1;
}

UROCE_EXPORT ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buffer, void* address, size_t length,
                                    int access) {
    FORWARD_UNLESS_OURS(pd->context, ibv_reg_buf_mr, pd, buffer, address, length, access);
    const RegionAttributes attributes{
        .length = length,
        .access = access,
        .mask = RegionAttributes::has_address | RegionAttributes::has_buffer,
        .address = address,
        .buffer = buffer};
    return c_verb<register_described>(pd, &attributes);
}

UROCE_EXPORT int _ibv_query_comp_cntr_caps(ibv_context* context, ibv_comp_cntr_caps* capabilities,
                                           size_t size) {
    FORWARD_UNLESS_OURS(context, _ibv_query_comp_cntr_caps, context, capabilities, size);
    return unsupported<int>();
}

UROCE_EXPORT ibv_comp_cntr* ibv_create_comp_cntr(ibv_context* context,
                                                 ibv_comp_cntr_init_attr* attributes) {
    FORWARD_UNLESS_OURS(context, ibv_create_comp_cntr, context, attributes);
    return unsupported<ibv_comp_cntr*>();
}

UROCE_EXPORT int ibv_qp_attach_comp_cntr(ibv_qp* qp, ibv_comp_cntr* counter,
                                         ibv_qp_attach_comp_cntr_attr* attributes) {
    FORWARD_UNLESS_OURS(qp->context, ibv_qp_attach_comp_cntr, qp, counter, attributes);
    return unsupported<int>();
}
