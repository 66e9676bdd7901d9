// Waits for one client, lets it write a message straight into this program's memory, and prints it.
// The two find each other through the RDMA connection manager, with no socket.
//
//     cc server.c -o server -lrdmacm -libverbs
//     uroce run -- ./server

#include "common.h"

int main(int argc, char** argv) {
    const char* port = argc > 1 ? argv[1] : DEFAULT_PORT;

    // Without an address, listen on every link.
    struct rdma_cm_id* listener = make_endpoint(NULL, port, RAI_PASSIVE);
    check(rdma_listen(listener, 1) == 0, "rdma_listen");
    printf("listening on port %s\n", port);
    fflush(stdout);

    // Each request brings an id of its own, with a QP like the one that the listener described.
    struct rdma_cm_id* id;
    check(rdma_get_request(listener, &id) == 0, "rdma_get_request");

    static char buffer[MESSAGE_BYTES];
    struct ibv_mr* region = rdma_reg_write(id, buffer, sizeof buffer);
    check(region != NULL, "rdma_reg_write");

    // A WRITE is silent, unless it has immediate data: that takes a receive, and completes it.
    // Post the receive before accepting, since the client may write at once.
    struct ibv_recv_wr receive = {0}, *refused;
    check(ibv_post_recv(id->qp, &receive, &refused) == 0, "ibv_post_recv");

    // The answer to the request has room for a little data: here, where the client may write.
    struct target target = {htobe64((uintptr_t)buffer), htobe32(region->rkey)};
    struct rdma_conn_param answer = {.private_data = &target, .private_data_len = sizeof target};
    check(rdma_accept(id, &answer) == 0, "rdma_accept");

    struct ibv_wc completion;
    check(rdma_get_recv_comp(id, &completion) == 1, "rdma_get_recv_comp");
    check_completion(&completion);
    printf("the client wrote: %.*s\n", (int)completion.byte_len, buffer);

    // The client hangs up once it knows that its WRITE has arrived.
    struct rdma_cm_event* event;
    check(rdma_get_cm_event(id->channel, &event) == 0, "rdma_get_cm_event");
    puts(rdma_event_str(event->event));
    rdma_ack_cm_event(event);

    rdma_dereg_mr(region);
    rdma_destroy_ep(id);
    rdma_destroy_ep(listener);
    return EXIT_SUCCESS;
}
