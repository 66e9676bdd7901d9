// Connects to server.c, and writes a message into its memory.
//
//     cc client.c -o client -lrdmacm -libverbs
//     uroce run -- ./client 127.0.0.1 "hello, RDMA"
#include <string.h>

#include "common.h"

int main(int argc, char** argv) {
    if (argc < 3 || argv[2][0] == '\0' || strlen(argv[2]) > MESSAGE_BYTES) {
        fprintf(stderr, "usage: %s ADDRESS MESSAGE [PORT]\nMESSAGE has 1 to %d bytes\n", argv[0],
                MESSAGE_BYTES);
        return EXIT_FAILURE;
    }
    char* message = argv[2];
    const uint32_t length = (uint32_t)strlen(message);

    // Picks the link that reaches the address, and makes a QP there.
    struct rdma_cm_id* id = make_endpoint(argv[1], argc > 3 ? argv[3] : DEFAULT_PORT, 0);
    check(rdma_connect(id, NULL) == 0, "rdma_connect");

    // The event that ended rdma_connect holds what the server sent with its answer.
    struct target target;
    memcpy(&target, id->event->param.conn.private_data, sizeof target);

    // The NIC reads only memory that is registered.
    struct ibv_mr* region = rdma_reg_msgs(id, message, length);
    check(region != NULL, "rdma_reg_msgs");

    struct ibv_sge source = {(uintptr_t)message, length, region->lkey};
    struct ibv_send_wr write = {
        .sg_list = &source,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {be64toh(target.address), be32toh(target.key)},
    };
    struct ibv_send_wr* refused;
    check(ibv_post_send(id->qp, &write, &refused) == 0, "ibv_post_send");

    struct ibv_wc completion;
    check(rdma_get_send_comp(id, &completion) == 1, "rdma_get_send_comp");
    check_completion(&completion);
    printf("wrote %u bytes through %s\n", length, ibv_get_device_name(id->verbs->device));

    rdma_disconnect(id);
    rdma_dereg_mr(region);
    rdma_destroy_ep(id);
    return EXIT_SUCCESS;
}
