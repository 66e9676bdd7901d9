// A librdmacm program that does what a test tells it. Its standard input is a socket, on which it
// answers each line with one line: an errno value, and then any results. See puppet.py.
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { queue_depth = 256, timeout_ms = 60000 };
enum { remote = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

static struct rdma_event_channel* channel;
static struct rdma_cm_id* id;  // the newest
static struct ibv_cq* cq;
static struct ibv_mr* region;
static char* memory;
static size_t memory_bytes;
static char results[1024];

#define RESULTS(...) snprintf(results, sizeof results, __VA_ARGS__)

static const char* word(void) {
    const char* next = strtok(NULL, " \n");
    return next != NULL ? next : "";
}

static uint64_t number(void) {
    return strtoull(word(), NULL, 0);
}

static struct sockaddr* address(void) {
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST};
    const char* host = word();
    struct addrinfo* found;
    if (getaddrinfo(host, word(), &hints, &found) != 0) abort();
    return found->ai_addr;
}

static struct rdma_conn_param* offer(void) {
    static uint8_t data[UINT8_MAX];
    static struct rdma_conn_param made;
    made = (struct rdma_conn_param){.private_data = data};
    made.responder_resources = number();
    made.initiator_depth = number();
    for (const char* hex = word(); *hex != '\0'; hex += 2)
        sscanf(hex, "%2hhx", &data[made.private_data_len++]);
    return &made;
}

static struct ibv_sge buffer(void) {
    const uint64_t offset = number();
    return (struct ibv_sge){(uintptr_t)memory + offset, number(), region->lkey};
}

static int error_of(int result) {
    return result == 0 ? 0 : errno;
}

static int start_listening(void) {
    if (rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0 ||
        rdma_bind_addr(id, address()) != 0 || rdma_listen(id, 0) != 0)
        return errno;
    RESULTS("%d", ntohs(rdma_get_src_port(id)));
    return 0;
}

static int resolve_address(void) {
    return error_of(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ||
                    rdma_resolve_addr(id, NULL, address(), timeout_ms));
}

static int take_event(void) {
    struct rdma_cm_event* event;
    if (rdma_get_cm_event(channel, &event) != 0) return errno;
    id = event->id;
    const struct rdma_conn_param* told = &event->param.conn;
    char* end = results + RESULTS("%s %d %s %d %d x", rdma_event_str(event->event), event->status,
                                  id->verbs != NULL ? id->verbs->device->name : "none",
                                  told->responder_resources, told->initiator_depth);
    for (int index = 0; index < told->private_data_len; ++index)
        end += sprintf(end, "%02x", ((const uint8_t*)told->private_data)[index]);
    return error_of(rdma_ack_cm_event(event));
}

static int make_qp(void) {
    struct ibv_pd* domain = ibv_alloc_pd(id->verbs);
    cq = ibv_create_cq(id->verbs, 2 * queue_depth, NULL, NULL, 0);
    region = ibv_reg_mr(domain, memory, memory_bytes,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | remote);
    struct ibv_qp_init_attr wanted = {.send_cq = cq,
                                      .recv_cq = cq,
                                      .cap = {queue_depth, queue_depth, 1, 1, 0},
                                      .qp_type = IBV_QPT_RC,
                                      .sq_sig_all = 1};
    if (region == NULL || rdma_create_qp(id, domain, &wanted) != 0) return errno;
    RESULTS("%lu %u", (uintptr_t)memory, region->rkey);
    return 0;
}

static int make_other_qp(void) {
    struct ibv_qp_init_attr_ex wanted = {.send_cq = cq,
                                         .recv_cq = cq,
                                         .cap = {1, 1, 1, 1, 0},
                                         .qp_type = number(),
                                         .comp_mask = IBV_QP_INIT_ATTR_PD,
                                         .pd = region->pd};
    return error_of(ibv_create_qp_ex(id->verbs, &wanted) == NULL);
}

static int make_address_handle(void) {
    struct ibv_ah_attr wanted = {.is_global = 1, .port_num = 1};
    return error_of(ibv_query_gid(id->verbs, 1, 0, &wanted.grh.dgid) ||
                    ibv_create_ah(region->pd, &wanted) == NULL);
}

static int query_qp(void) {
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr initial;
    const int mask = IBV_QP_STATE | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC;
    const int error = ibv_query_qp(id->qp, &now, mask, &initial);
    RESULTS("%d %d %d", now.qp_state, now.max_dest_rd_atomic, now.max_rd_atomic);
    return error;
}

static int post_receive(void) {
    struct ibv_sge part = buffer();
    struct ibv_recv_wr request = {.sg_list = &part, .num_sge = 1}, *refused;
    return ibv_post_recv(id->qp, &request, &refused);
}

static int post_send(void) {
    struct ibv_sge part = buffer();
    struct ibv_send_wr request = {.sg_list = &part, .num_sge = 1, .opcode = number()}, *refused;
    const uint64_t target = number(), key = number(), operand = number(), swap = number();
    if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
        request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic = (typeof(request.wr.atomic)){target, operand, swap, key};
    } else {
        request.wr.rdma = (typeof(request.wr.rdma)){target, key};
        request.imm_data = operand;  // which is also the key to invalidate
    }
    return ibv_post_send(id->qp, &request, &refused);
}

static int bind_window(void) {
    struct ibv_mw* window = ibv_alloc_mw(region->pd, IBV_MW_TYPE_2);
    if (window == NULL) return errno;
    struct ibv_send_wr *refused,
        request = {.opcode = IBV_WR_BIND_MW,
                   .bind_mw = {window,
                               ibv_inc_rkey(window->rkey),
                               {region, (uintptr_t)memory, memory_bytes, remote}}};
    RESULTS("%u", request.bind_mw.rkey);
    return ibv_post_send(id->qp, &request, &refused);
}

static int take_completion(void) {
    struct ibv_wc done;
    int count;
    while ((count = ibv_poll_cq(cq, 1, &done)) == 0) usleep(200);
    RESULTS("%d %d %u %u %u", done.status, done.opcode, done.byte_len, done.wc_flags,
            done.imm_data);
    return count == 1 ? 0 : EIO;
}

static int obey(const char* command) {
#define ON(name, action) \
    if (strcmp(command, name) == 0) return action
    ON("listen", start_listening());
    ON("resolve_address", resolve_address());
    ON("resolve_route", error_of(rdma_resolve_route(id, timeout_ms)));
    ON("connect", error_of(rdma_connect(id, offer())));
    ON("accept", error_of(rdma_accept(id, offer())));
    ON("disconnect", error_of(rdma_disconnect(id)));
    ON("event", take_event());
    ON("qp", make_qp());
    ON("other_qp", make_other_qp());
    ON("address_handle", make_address_handle());
    ON("query", query_qp());
    ON("receive", post_receive());
    ON("send", post_send());
    ON("window", bind_window());
    ON("completion", take_completion());
    if (strcmp(command, "reject") != 0) abort();
    const struct rdma_conn_param* told = offer();
    return error_of(rdma_reject(id, told->private_data, told->private_data_len));
}

// The argument is a file, which becomes the registered memory.
int main(int count, char** arguments) {
    const int file = open(arguments[count - 1], O_RDWR);
    memory_bytes = lseek(file, 0, SEEK_END);
    memory = mmap(NULL, memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    channel = rdma_create_event_channel();
    if (memory == MAP_FAILED || channel == NULL) return 1;
    for (char line[1024]; fgets(line, sizeof line, stdin) != NULL; results[0] = '\0') {
        const int error = obey(strtok(line, " \n"));
        dprintf(STDIN_FILENO, "%d %s\n", error, results);
    }
    return 0;
}
