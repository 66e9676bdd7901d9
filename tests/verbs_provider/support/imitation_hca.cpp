// Stands in for the system's libibverbs on a machine with one hardware device.
#include <infiniband/verbs.h>

#include <array>
#include <cstddef>

struct ibv_buf;

namespace {

ibv_device device{.name = "hca0"};
std::array<ibv_device*, 2> devices{&device, nullptr};
ibv_context context{.device = &device};
ibv_pd domain{.context = &context, .handle = 77};
ibv_mr region{.lkey = 78};
std::array<char, 16> buffer_state;

}  // namespace

ibv_device** ibv_get_device_list(int* count) {
    *count = 1;
    return devices.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

ibv_context* ibv_open_device(ibv_device* /*device*/) {
    return &context;
}

int ibv_close_device(ibv_context* /*context*/) {
    return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* /*context*/) {
    return &domain;
}

extern "C" {

void* ibv_alloc_buf(ibv_pd* /*pd*/, std::size_t /*size*/, ibv_buf** buffer) {
    buffer_state = {"allocated"};
    *buffer = reinterpret_cast<ibv_buf*>(&buffer_state);
    return buffer_state.data();
}

void ibv_free_buf(ibv_buf* /*buffer*/) {
    buffer_state = {"freed"};
}

ibv_mr* ibv_reg_buf_mr(ibv_pd* /*pd*/, ibv_buf* /*buffer*/, void* /*address*/,
                       std::size_t /*length*/, int /*access*/) {
    return &region;
}

int ibv_export_buf_dmabuf_fd(ibv_buf* /*buffer*/) {
    return 79;
}
}
