// A verbs program for what perftest cannot show: it streams WRITEs from the first device that it
// sees to the second, over many QPs or from a large pool, and prints the rate in Gb/s.
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "verbs_program.hpp"

namespace uroce::perf {
namespace {

struct WriterOptions {
    std::uint32_t size = 65536;
    std::size_t qps = 1;
    std::size_t idle_qps = 0;
    std::size_t pool = 1 << 20;
};

WriterOptions read_writer_options(int argc, char** argv) {
    WriterOptions options;
    CLI::App app("Streams WRITEs, and prints their rate in Gb/s", "uroce-writer");
    app.option_defaults()->take_last();
    app.add_option("--size", options.size, "The bytes of each WRITE");
    app.add_option("--qps", options.qps, "The QPs that take turns");
    app.add_option("--idle-qps", options.idle_qps, "More QPs, which send nothing");
    app.add_option("--pool", options.pool, "Each side's buffer, which the WRITEs walk through");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError&) {
        throw std::runtime_error(app.help());
    }
    if (options.size == 0 || options.qps == 0 || options.pool < options.size)
        throw std::runtime_error(app.help());
    return options;
}

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t least_in_flight = 128;
constexpr auto warm_up = std::chrono::milliseconds(300), duration = std::chrono::milliseconds(1000);

// Enough WRITEs to keep every QP busy at once.
std::uint32_t in_flight(const WriterOptions& options) {
    return std::max(least_in_flight, static_cast<std::uint32_t>(options.qps));
}

// The process's exit frees it all.
struct Side {
    Side(ibv_device* device, const WriterOptions& options, std::uint32_t seed)
        : context(made(ibv_open_device(device), "open a device")),
          pd(made(ibv_alloc_pd(context), "allocate a PD")),
          cq(made(ibv_create_cq(context, static_cast<int>(in_flight(options)), nullptr, nullptr, 0),
                  "create a CQ")) {
        void* pool = ::mmap(nullptr, options.pool, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        check(pool != MAP_FAILED, "map the pool");
        const std::span words(static_cast<std::uint32_t*>(pool), options.pool / sizeof seed);
        std::iota(words.begin(), words.end(), seed);
        region = made(
            ibv_reg_mr(pd, pool, options.pool, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
            "register the pool");
        check(ibv_query_gid(context, 1, 0, &gid) == 0, "read GID 0");
    }

    ibv_qp* create_qp(std::uint32_t depth) const {
        ibv_qp_init_attr attributes{
            .send_cq = cq, .recv_cq = cq, .cap = {depth, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
        return made(ibv_create_qp(pd, &attributes), "create a QP");
    }

    ibv_context* context;
    ibv_pd* pd;
    ibv_cq* cq;
    ibv_mr* region;
    ibv_gid gid{};
};

void connect(ibv_qp* qp, const ibv_gid& peer, std::uint32_t peer_qpn) {
    ibv_qp_attr attributes{.path_mtu = IBV_MTU_4096,
                           .dest_qp_num = peer_qpn,
                           .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                           .ah_attr = {.grh = {.dgid = peer}, .is_global = 1, .port_num = 1},
                           .port_num = 1,
                           .timeout = 14,
                           .retry_cnt = 7};
    const auto move_to = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        errno = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
        check(errno == 0, "connect a QP");
    };
    move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
}

class Stream {
public:
    Stream(const Side& from, const Side& to, const WriterOptions& options)
        : from_(from), to_(to), options_(options) {
        // A QP that lags may come to hold several of the WRITEs, and one of few may hold them all.
        const std::uint32_t depth = options.qps > least_in_flight ? 8 : least_in_flight;
        for (std::size_t i = 0; i < options.qps + options.idle_qps; ++i) {
            ibv_qp* sender = from.create_qp(i < options.qps ? depth : 1);
            ibv_qp* receiver = to.create_qp(1);
            connect(sender, to.gid, receiver->qp_num);
            connect(receiver, from.gid, sender->qp_num);
            if (i < options.qps) qps_.push_back(sender);
        }
    }

    // Keeps the QPs busy in turn, and returns the bytes that completed.
    std::uint64_t run_for(Clock::duration time) {
        const std::uint64_t before = completed_;
        for (const auto end = Clock::now() + time; Clock::now() < end; poll()) {
            while (posted_ - completed_ < in_flight(options_)) post();
        }
        return (completed_ - before) * options_.size;
    }

    // Waits for the last WRITEs, and compares all that was written.
    bool arrived_whole() {
        while (completed_ != posted_) poll();
        const std::size_t messages = std::min<std::size_t>(posted_, options_.pool / options_.size);
        return std::memcmp(from_.region->addr, to_.region->addr, messages * options_.size) == 0;
    }

private:
    void post() {
        const std::size_t offset = posted_ % (options_.pool / options_.size) * options_.size;
        const auto at = [offset](const Side& side) {
            return reinterpret_cast<std::uintptr_t>(side.region->addr) + offset;
        };
        ibv_sge source{at(from_), options_.size, from_.region->lkey};
        ibv_send_wr request{.sg_list = &source,
                            .num_sge = 1,
                            .opcode = IBV_WR_RDMA_WRITE,
                            .send_flags = IBV_SEND_SIGNALED,
                            .wr = {.rdma = {at(to_), to_.region->rkey}}};
        ibv_send_wr* refused = nullptr;
        errno = ibv_post_send(qps_[posted_++ % qps_.size()], &request, &refused);
        check(errno == 0, "post a WRITE");
    }

    void poll() {
        std::array<ibv_wc, 32> completions;
        const int count = ibv_poll_cq(from_.cq, completions.size(), completions.data());
        for (int i = 0; i < count; ++i) {
            if (completions[i].status != IBV_WC_SUCCESS) {
                throw std::runtime_error(ibv_wc_status_str(completions[i].status));
            }
            ++completed_;
        }
    }

    const Side& from_;
    const Side& to_;
    const WriterOptions& options_;
    std::vector<ibv_qp*> qps_;
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
};

double measure(const WriterOptions& options) {
    const std::span devices = list_devices();
    const Side from(devices[0], options, 1);
    const Side to(devices[devices.size() > 1 ? 1 : 0], options, 0);
    Stream stream(from, to, options);
    stream.run_for(warm_up);
    const std::uint64_t bytes = stream.run_for(duration);
    if (!stream.arrived_whole()) throw std::runtime_error("the bytes did not arrive");
    return static_cast<double>(8 * bytes) /
           static_cast<double>(std::chrono::nanoseconds(duration).count());
}

}  // namespace
}  // namespace uroce::perf

int main(int argc, char** argv) {
    using namespace uroce::perf;
    return print_figure("uroce-writer", [&] { return measure(read_writer_options(argc, argv)); });
}
