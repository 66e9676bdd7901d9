// A program for memcheck to watch, whose QP talks to itself. It sets only what the verbs ask it to,
// and each transfer lands in a buffer fresh from malloc. Its argument names one more deed.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "not %s\n", #condition), exit(1)))

// Too long to be a short message, which the provider would copy where memcheck sees it.
enum { size = 4096, fill = 0x5a, receive_offset = 4096 };
enum {
    local = IBV_ACCESS_LOCAL_WRITE,
    remote = local | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC
};

static struct ibv_pd* pd;
static struct ibv_cq* cq;
static struct ibv_mr* source;

static struct ibv_mr* fresh(unsigned access) {
    struct ibv_mr* mr = ibv_reg_mr(pd, malloc(size), size, access);
    CHECK(mr != NULL);
    return mr;
}

static void expect_filled(struct ibv_mr* mr, size_t length) {
    CHECK(memcmp(mr->addr, source->addr, length) == 0);
}

static void expect_completions(int count, enum ibv_wc_status status) {
    for (struct ibv_wc completion; count != 0;) {
        if (ibv_poll_cq(cq, 1, &completion) == 0) continue;
        CHECK(completion.status == status);
        --count;
    }
}

static void modify(struct ibv_qp* qp, struct ibv_qp_attr* given, enum ibv_qp_state to, int mask) {
    given->qp_state = to;
    CHECK(ibv_modify_qp(qp, given, IBV_QP_STATE | mask) == 0);
}

static struct ibv_qp* connected_qp(struct ibv_srq* srq) {
    struct ibv_qp_init_attr_ex wanted = {
        .send_cq = cq,
        .recv_cq = cq,
        .srq = srq,
        .cap = {64, 1, 1, 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_READ};
    struct ibv_qp* qp = ibv_create_qp_ex(pd->context, &wanted);
    CHECK(qp != NULL);

    struct ibv_qp_attr given;
    given.pkey_index = 0;
    given.port_num = 1;
    given.qp_access_flags = remote;
    modify(qp, &given, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    given.ah_attr = (struct ibv_ah_attr){.grh.hop_limit = 1, .is_global = 1, .port_num = 1};
    CHECK(ibv_query_gid(pd->context, 1, 0, &given.ah_attr.grh.dgid) == 0);
    given.path_mtu = IBV_MTU_1024;
    given.dest_qp_num = qp->qp_num;
    given.rq_psn = given.max_dest_rd_atomic = given.min_rnr_timer = 1;
    modify(qp, &given, IBV_QPS_RTR,
           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    given.sq_psn = given.max_rd_atomic = 1;
    given.retry_cnt = given.rnr_retry = 7;
    given.timeout = 18;
    modify(qp, &given, IBV_QPS_RTS,
           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
               IBV_QP_TIMEOUT);
    return qp;
}

static void post(struct ibv_qp* qp, enum ibv_wr_opcode opcode, struct ibv_mr* ours, void* theirs,
                 uint32_t key) {
    struct ibv_sge buffer = {(uintptr_t)ours->addr, size, ours->lkey};
    struct ibv_send_wr request, *refused;
    request.wr_id = request.send_flags = 0;
    request.next = NULL;
    request.sg_list = &buffer;
    request.num_sge = 1;
    request.opcode = opcode;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        buffer.length = 8;
        request.wr.atomic.remote_addr = (uintptr_t)theirs;
        request.wr.atomic.rkey = key;
        request.wr.atomic.compare_add = 0;
    } else if (opcode != IBV_WR_SEND) {
        request.wr.rdma.remote_addr = (uintptr_t)theirs;
        request.wr.rdma.rkey = key;
    }
    CHECK(ibv_post_send(qp, &request, &refused) == 0);
}

// The buffer goes by another address than its own.
static void receive(struct ibv_qp* qp) {
    struct ibv_mr* mr = ibv_reg_mr_iova2(pd, malloc(size), size, receive_offset, local);
    CHECK(mr != NULL);
    struct ibv_sge buffer = {receive_offset, size, mr->lkey};
    struct ibv_recv_wr request = {.sg_list = &buffer, .num_sge = 1}, *refused;
    CHECK((qp->srq != NULL ? ibv_post_srq_recv(qp->srq, &request, &refused)
                           : ibv_post_recv(qp, &request, &refused)) == 0);
    post(qp, IBV_WR_SEND, source, NULL, 0);
    expect_completions(2, IBV_WC_SUCCESS);
    expect_filled(mr, size);
}

static void receive_from_shared_queue(void) {
    struct ibv_srq* srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1}});
    CHECK(srq != NULL);
    struct ibv_srq_attr larger;
    larger.max_wr = 2;
    CHECK(ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR) == 0);
    receive(connected_qp(srq));
}

static void fetch(struct ibv_qp* qp, enum ibv_wr_opcode opcode, size_t length) {
    struct ibv_mr* mr = fresh(local);
    post(qp, opcode, mr, source->addr, source->rkey);
    expect_completions(1, IBV_WC_SUCCESS);
    expect_filled(mr, length);
}

static void read_in_a_batch(struct ibv_qp_ex* qp) {
    struct ibv_mr* mr = fresh(local);
    ibv_wr_start(qp);
    qp->wr_id = qp->wr_flags = 0;
    ibv_wr_rdma_read(qp, source->rkey, (uintptr_t)source->addr);
    ibv_wr_set_sge(qp, mr->lkey, (uintptr_t)mr->addr, size);
    CHECK(ibv_wr_complete(qp) == 0);
    expect_completions(1, IBV_WC_SUCCESS);
    expect_filled(mr, size);
}

static void be_written(struct ibv_qp* qp, struct ibv_mr* mr, uint32_t key) {
    post(qp, IBV_WR_RDMA_WRITE, source, mr->addr, key);
    expect_completions(1, IBV_WC_SUCCESS);
    expect_filled(mr, size);
}

static void be_written_through_a_window(struct ibv_qp* qp) {
    struct ibv_mr* mr = fresh(local | IBV_ACCESS_MW_BIND);
    struct ibv_mw* window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {
        .bind_info = {mr, (uintptr_t)mr->addr, size, IBV_ACCESS_REMOTE_WRITE}};
    CHECK(window != NULL && ibv_bind_mw(qp, window, &bind) == 0);
    expect_completions(1, IBV_WC_SUCCESS);
    be_written(qp, mr, window->rkey);
}

static void lose_a_region(struct ibv_qp* qp) {
    const int both = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char* page = mmap(NULL, size, both, flags, -1, 0);
    struct ibv_mr* mr = ibv_reg_mr(pd, page, size, remote);
    CHECK(mr != NULL && mmap(page, size, both, flags | MAP_FIXED, -1, 0) == page);
    post(qp, IBV_WR_RDMA_WRITE, source, page, mr->rkey);
    expect_completions(1, IBV_WC_WR_FLUSH_ERR);  // the QP fails first as the responder
    CHECK(page[0] == 0);
}

// Valgrind has translated mprotect before the provider diverts it. Were the provider not to hear of
// this call, it would fault as it copied the short message.
static void protect_a_region(struct ibv_qp* qp) {
    char* page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr* mr = ibv_reg_mr(pd, page, size, local);
    CHECK(mr != NULL && mprotect(page, size, PROT_NONE) == 0);
    struct ibv_sge buffer = {(uintptr_t)page, 8, mr->lkey};
    struct ibv_send_wr request = {.sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND},
                       *refused;
    CHECK(ibv_post_send(qp, &request, &refused) == 0);
    expect_completions(1, IBV_WC_LOC_PROT_ERR);
}

// A READ has filled the first bytes, and nothing the rest.
static void use_unset_bytes(struct ibv_qp* qp) {
    struct ibv_mr* mr = ibv_reg_mr(pd, malloc(2 * size), 2 * size, local | IBV_ACCESS_REMOTE_READ);
    CHECK(mr != NULL);
    post(qp, IBV_WR_RDMA_READ, mr, source->addr, source->rkey);
    expect_completions(1, IBV_WC_SUCCESS);
    if (((char*)mr->addr)[size] == fill) puts("by chance");
}

// _Fork runs no handler of the provider's, so the child keeps every socket.
pid_t _Fork(void);

static void leave_a_child(void) {
    const pid_t child = _Fork();
    CHECK(child >= 0);
    if (child == 0) sleep(60);
    if (child != 0) printf("child %d\n", child);
}

int main(int count, char** arguments) {
    struct ibv_device** devices = ibv_get_device_list(NULL);
    CHECK(count == 2 && devices != NULL && devices[0] != NULL);
    struct ibv_context* context = ibv_open_device(devices[0]);
    CHECK(context != NULL);
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 4, NULL, NULL, 0);
    source = fresh(remote);
    memset(source->addr, fill, size);
    struct ibv_qp* qp = connected_qp(NULL);

    receive(qp);
    receive_from_shared_queue();
    fetch(qp, IBV_WR_RDMA_READ, size);
    fetch(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    read_in_a_batch(ibv_qp_to_qp_ex(qp));
    struct ibv_mr* target = fresh(remote);
    be_written(qp, target, target->rkey);
    be_written_through_a_window(qp);
    if (strcmp(arguments[1], "use-unset-bytes") == 0) use_unset_bytes(qp);
    if (strcmp(arguments[1], "lose-a-region") == 0) lose_a_region(qp);
    if (strcmp(arguments[1], "protect-a-region") == 0) protect_a_region(qp);
    if (strcmp(arguments[1], "leave-a-child") == 0) leave_a_child();
    puts("done");
    return 0;
}
