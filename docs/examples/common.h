// What client.c and server.c share. Nothing in the three files is specific to uroce.
#pragma once

#include <endian.h>
#include <rdma/rdma_verbs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_PORT "7471"
#define MESSAGE_BYTES 4096

// Where the client may write, in network byte order.
struct target {
    uint64_t address;
    uint32_t key;
} __attribute__((packed));

static inline void check(int succeeded, const char* call) {
    if (succeeded) return;
    perror(call);
    exit(EXIT_FAILURE);
}

static inline void check_completion(const struct ibv_wc* completion) {
    if (completion->status == IBV_WC_SUCCESS) return;
    fprintf(stderr, "the work request failed: %s\n", ibv_wc_status_str(completion->status));
    exit(EXIT_FAILURE);
}

// An id for a reliable connection. It has no event channel of ours, so its calls block until done.
static inline struct rdma_cm_id* make_endpoint(const char* host, const char* port, int flags) {
    struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP}, *address;
    if (rdma_getaddrinfo(host, port, &hints, &address) != 0) {
        fprintf(stderr, "cannot look up %s, port %s\n", host != NULL ? host : "any address", port);
        exit(EXIT_FAILURE);
    }
    struct ibv_qp_init_attr qp = {
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1}};
    struct rdma_cm_id* id;
    check(rdma_create_ep(&id, address, NULL, &qp) == 0, "rdma_create_ep");
    rdma_freeaddrinfo(address);
    return id;
}
