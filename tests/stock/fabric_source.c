// Prints where libfabric listens when it is told 127.0.0.1:9228.
#include <arpa/inet.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>

int main(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->fabric_attr->prov_name = "verbs";
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->mode = FI_RX_CQ_DATA;

    struct fid_fabric* fabric;
    struct fid_pep* listener;
    struct sockaddr_in address;
    size_t size = sizeof address;
    if (fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "9228", FI_SOURCE, hints, &info) != 0 ||
        fi_fabric(info->fabric_attr, &fabric, NULL) != 0 ||
        fi_passive_ep(fabric, info, &listener, NULL) != 0 ||
        fi_getname(&listener->fid, &address, &size) != 0) {
        return 1;
    }
    printf("%s:%d\n", inet_ntoa(address.sin_addr), ntohs(address.sin_port));
    return 0;
}
