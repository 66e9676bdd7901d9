// One connection through librdmacm, which goes as the named story says. Each side prints what it
// sees in words that do not vary between runs, so that two devices can be compared.
// Usage: stories server|client ADDRESS PORT STORY
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                        \
    if (!(condition)) {                                           \
        printf("failed: %s (%s)\n", #condition, strerror(errno)); \
        exit(1);                                                  \
    }
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { memory_bytes = 1 << 21, gap_bytes = 17, queue_depth = 64 };

// At an MTU of 1500, some of these end just before, at and just after the end of an FPDU.
static const uint32_t sizes[] = {0, 1, 2, 3, 5, 61, 1423, 1424, 1425, 1429, 8191, 65537, 300003};
static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND};

struct __attribute__((packed)) Greeting {
    char words[9];
    uint64_t memory;
    uint32_t key;
};

static const char* story;
static bool is_client;
static struct rdma_event_channel* channel;
static struct rdma_cm_id* id;
static struct ibv_cq* cq;
static struct ibv_mr* region;
static uint8_t memory[memory_bytes], expected[memory_bytes];
static struct Greeting peer;
static unsigned outstanding;

static bool story_is(const char* name) {
    return strcmp(story, name) == 0;
}

static uint8_t first_value(bool of_client, uint32_t offset) {
    return (offset + (of_client ? memory_bytes : 0)) * 2654435761U >> 24;
}

static enum rdma_cm_event_type next_event(void) {
    struct rdma_cm_event* event;
    REQUIRE(rdma_get_cm_event(channel, &event) == 0);
    const struct rdma_conn_param* told = &event->param.conn;
    if (told->private_data_len >= sizeof peer) memcpy(&peer, told->private_data, sizeof peer);
    printf("%s status %d, initiator_depth %d, responder_resources %d, %d private bytes '%.8s'\n",
           rdma_event_str(event->event), event->status, told->initiator_depth,
           told->responder_resources, told->private_data_len,
           told->private_data_len != 0 ? (const char*)told->private_data : "");
    const enum rdma_cm_event_type type = event->event;
    id = event->id;
    rdma_ack_cm_event(event);
    return type;
}

static void make_qp(void) {
    REQUIRE(cq = ibv_create_cq(id->verbs, 2 * queue_depth, NULL, NULL, 0));
    struct ibv_qp_init_attr attributes = {.send_cq = cq,
                                          .recv_cq = cq,
                                          .cap = {queue_depth, queue_depth, 1, 1, 0},
                                          .qp_type = IBV_QPT_RC,
                                          .sq_sig_all = 1};
    REQUIRE(rdma_create_qp(id, NULL, &attributes) == 0);
    const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    REQUIRE(region = ibv_reg_mr(id->pd, memory, sizeof memory, access));
}

static void post_receive(uint32_t offset, uint32_t length) {
    REQUIRE(rdma_post_recv(id, NULL, memory + offset, length, region) == 0);
    ++outstanding;
}

// A message has the same offset in both sides' memory, unless `shift` moves its remote end.
static void post_send(enum ibv_wr_opcode opcode, uint32_t offset, uint32_t length, uint32_t shift) {
    struct ibv_sge piece = {(uintptr_t)memory + offset, length, region->lkey};
    struct ibv_send_wr *refused, request = {.sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = opcode,
                                            .wr.rdma = {peer.memory + offset + shift, peer.key}};
    REQUIRE(ibv_post_send(id->qp, &request, &refused) == 0);
    ++outstanding;
}

static void complete_all(void) {
    for (struct ibv_wc completion; outstanding != 0; --outstanding) {
        while (ibv_poll_cq(cq, 1, &completion) == 0) poll(NULL, 0, 1);
        printf("completion: %s", ibv_wc_status_str(completion.status));
        if (completion.status == IBV_WC_SUCCESS && completion.opcode == IBV_WC_RECV)
            printf(", %u bytes", completion.byte_len);
        printf("\n");
    }
}

static void post_every_operation(void) {
    uint32_t offset = gap_bytes;
    for (size_t number = 0; number < COUNT(sizes) * COUNT(opcodes); ++number) {
        const enum ibv_wr_opcode opcode = opcodes[number % COUNT(opcodes)];
        const uint32_t length = sizes[number / COUNT(opcodes)];
        if (is_client) post_send(opcode, offset, length, 0);
        if (!is_client && opcode == IBV_WR_SEND) post_receive(offset, length);
        for (uint32_t at = offset; at < offset + length; ++at)
            expected[at] = first_value(opcode != IBV_WR_RDMA_READ, at);
        offset += length + gap_bytes;
    }
}

// Linux's iw_cm crashes if a connection fails before siw has called it established, so a good
// request goes first.
static void post_wrong_request(void) {
    post_send(IBV_WR_RDMA_READ, 0, 1, 0);
    expected[0] = first_value(false, 0);
    complete_all();
    if (strstr(story, "bad_key")) peer.key ^= 0x5500;
    const uint32_t shift = strstr(story, "beyond") ? memory_bytes - 50 : 0;
    if (strstr(story, "write_")) post_send(IBV_WR_RDMA_WRITE, 0, 101, shift);
    if (strstr(story, "read_")) post_send(IBV_WR_RDMA_READ, 0, 101, shift);
    if (strstr(story, "send_")) post_send(IBV_WR_SEND, 0, 101, 0);
}

static bool run_client(struct sockaddr* address) {
    REQUIRE(rdma_resolve_addr(id, NULL, address, 20000) == 0);
    REQUIRE(next_event() == RDMA_CM_EVENT_ADDR_RESOLVED && rdma_resolve_route(id, 20000) == 0);
    REQUIRE(next_event() == RDMA_CM_EVENT_ROUTE_RESOLVED);
    make_qp();
    struct rdma_conn_param offer = {"request", 7, .responder_resources = 3, .initiator_depth = 5};
    if (rdma_connect(id, &offer) != 0) {
        printf("rdma_connect: %s\n", strerror(errno));
        return false;
    }
    if (next_event() != RDMA_CM_EVENT_ESTABLISHED) return false;
    if (story_is("bytes")) {
        post_every_operation();
        complete_all();
    } else if (!strstr(story, "disconnects")) {
        post_wrong_request();
    }
    if (story_is("bytes") || story_is("client_disconnects")) REQUIRE(rdma_disconnect(id) == 0);
    return true;
}

static bool run_server(struct sockaddr* address) {
    REQUIRE(rdma_bind_addr(id, address) == 0 && rdma_listen(id, 1) == 0);
    printf("listening\n");
    REQUIRE(next_event() == RDMA_CM_EVENT_CONNECT_REQUEST);
    if (story_is("reject")) {
        REQUIRE(rdma_reject(id, "sorry", 5) == 0);
        return false;
    }
    make_qp();
    if (story_is("bytes")) post_every_operation();
    if (story_is("send_too_long") || strstr(story, "disconnects")) post_receive(0, 100);
    const struct Greeting own = {"welcome", (uintptr_t)memory, region->rkey};
    struct rdma_conn_param offer = {&own, sizeof own, .responder_resources = 7,
                                    .initiator_depth = 2};
    REQUIRE(rdma_accept(id, &offer) == 0 && next_event() == RDMA_CM_EVENT_ESTABLISHED);
    if (story_is("server_disconnects")) REQUIRE(rdma_disconnect(id) == 0);
    return true;
}

static void see_the_end(void) {
    REQUIRE(next_event() == RDMA_CM_EVENT_DISCONNECTED);
    complete_all();
    struct ibv_async_event event;
    for (struct pollfd events = {id->verbs->async_fd, POLLIN, 0}; poll(&events, 1, 0) == 1;) {
        REQUIRE(ibv_get_async_event(id->verbs, &event) == 0);
        printf("event: %s\n", ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
}

int main(int argc, char** argv) {
    setlinebuf(stdout);
    REQUIRE(argc == 5);
    is_client = strcmp(argv[1], "client") == 0;
    story = argv[4];
    for (uint32_t at = 0; at < memory_bytes; ++at)
        memory[at] = expected[at] = first_value(is_client, at);
    struct addrinfo* address;
    REQUIRE(getaddrinfo(argv[2], argv[3], NULL, &address) == 0);
    REQUIRE(channel = rdma_create_event_channel());
    REQUIRE(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    if ((is_client ? run_client : run_server)(address->ai_addr)) see_the_end();
    REQUIRE(memcmp(memory, expected, memory_bytes) == 0);
    printf("all bytes are right\n");
    return 0;
}
