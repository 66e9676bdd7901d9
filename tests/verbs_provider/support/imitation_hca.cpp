// Stands in for the system's libibverbs on a machine with one hardware device.
#include <infiniband/verbs.h>

#include <array>

namespace {

ibv_device device{.name = "hca0"};
std::array<ibv_device*, 2> devices{&device, nullptr};
ibv_context context{.device = &device};
ibv_pd domain{.context = &context, .handle = 77};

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
