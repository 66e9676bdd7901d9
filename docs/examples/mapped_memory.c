// Registers a buffer that a link maps, and holds it until killed, so that `uroce stat` can show it.
// Nothing here is specific to uroce.
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

int main(void) {
    struct ibv_device** devices = ibv_get_device_list(NULL);
    check(devices != NULL && devices[0] != NULL, "ibv_get_device_list");
    struct ibv_context* context = ibv_open_device(devices[0]);
    check(context != NULL, "ibv_open_device");
    struct ibv_pd* pd = ibv_alloc_pd(context);
    check(pd != NULL, "ibv_alloc_pd");
    const size_t size = 1 << 20;

    int fd = memfd_create("buffer", MFD_CLOEXEC);
    check(fd >= 0 && ftruncate(fd, size) == 0, "memfd");
    void* buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct ibv_mr* mr = ibv_reg_mr(pd, buffer, size, IBV_ACCESS_LOCAL_WRITE);
    close(fd);  // only now: registering finds the memory through its descriptor

    check(mr != NULL, "ibv_reg_mr");
    printf("registered %zu bytes\n", mr->length);
    fflush(stdout);
    pause();
}
