// Looks for a device as NCCL does: through dlopen, and then under /sys/class/infiniband.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void probe(const char* name) {
    void* (*list_devices)(int*) = NULL;
    *(void**)&list_devices = dlsym(dlopen("libibverbs.so", RTLD_NOW), "ibv_get_device_list");
    int count = 0;
    list_devices(&count);
    printf("%d devices\n", count);

    char path[200], type[16] = "";
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/1/gid_attrs/types/0", name);
    const int file = open(path, O_RDONLY);
    printf("%s", file >= 0 && read(file, type, sizeof type - 1) > 0 ? type : "no type\n");

    snprintf(path, sizeof path, "/sys/class/infiniband/%s/device", name);
    const char* device = realpath(path, NULL);
    puts(device != NULL ? device : "no device");
    fflush(stdout);
}
