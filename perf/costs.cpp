// A verbs program that prints what one object costs among many, in microseconds.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <vector>

#include "verbs_program.hpp"

namespace uroce::perf {
namespace {

constexpr const char* usage =
    "usage: uroce-costs DEED COUNT\n"
    "  register         register COUNT buffers from malloc\n"
    "  register-memfds  register COUNT memfds, all of them open\n"
    "  destroy          destroy COUNT QPs, each with an unread event and an unpolled flush\n";

constexpr std::size_t buffer_bytes = 16384;

// The process's exit frees what is made.
template <typename Object, typename Make, typename Deed>
double microseconds_each(std::size_t count, Make&& make, Deed&& deed) {
    std::vector<Object> objects(count);
    for (Object& object : objects) object = make();
    const auto start = std::chrono::steady_clock::now();
    for (const Object& object : objects) deed(object);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    return took.count() / static_cast<double>(count);
}

void* mapped_memfd() {
    const int file = ::memfd_create("buffer", 0);
    check(file >= 0 && ::ftruncate(file, buffer_bytes) == 0, "make a memfd");
    void* buffer = ::mmap(nullptr, buffer_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    check(buffer != MAP_FAILED, "map a memfd");
    return buffer;
}

double cost_of_registering(ibv_pd* pd, std::size_t count, void* (*allocate)()) {
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptors);
    return microseconds_each<void*>(count, allocate, [pd](void* buffer) {
        made(ibv_reg_mr(pd, buffer, buffer_bytes, IBV_ACCESS_LOCAL_WRITE), "register a buffer");
    });
}

// A QP on an SRQ raises an event as it fails, and then its send is flushed.
double cost_of_destroying(ibv_pd* pd, std::size_t count) {
    ibv_cq* cq = made(ibv_create_cq(pd->context, static_cast<int>(count), nullptr, nullptr, 0),
                      "create a CQ");
    ibv_srq_init_attr sharing{.attr = {.max_wr = 1, .max_sge = 1}};
    ibv_qp_init_attr attributes{.send_cq = cq,
                                .recv_cq = cq,
                                .srq = made(ibv_create_srq(pd, &sharing), "create an SRQ"),
                                .cap = {1, 0, 1, 0, 0},
                                .qp_type = IBV_QPT_RC};
    const auto failed_qp = [&] {
        ibv_qp* qp = made(ibv_create_qp(pd, &attributes), "create a QP");
        ibv_qp_attr failure{.qp_state = IBV_QPS_ERR};
        ibv_send_wr request{.opcode = IBV_WR_SEND};
        ibv_send_wr* refused = nullptr;
        check(ibv_modify_qp(qp, &failure, IBV_QP_STATE) == 0 &&
                  ibv_post_send(qp, &request, &refused) == 0,
              "fail a QP");
        return qp;
    };
    return microseconds_each<ibv_qp*>(
        count, failed_qp, [](ibv_qp* qp) { check(ibv_destroy_qp(qp) == 0, "destroy a QP"); });
}

double measure(std::span<char*> arguments) {
    const std::size_t count = arguments.size() == 3 ? std::strtoul(arguments[2], nullptr, 10) : 0;
    if (count == 0) throw std::runtime_error(usage);
    ibv_context* context = made(ibv_open_device(list_devices().front()), "open a device");
    ibv_pd* pd = made(ibv_alloc_pd(context), "allocate a PD");
    const std::string deed = arguments[1];
    if (deed == "register") {
        return cost_of_registering(pd, count, [] { return std::calloc(buffer_bytes, 1); });
    }
    if (deed == "register-memfds") return cost_of_registering(pd, count, mapped_memfd);
    if (deed == "destroy") return cost_of_destroying(pd, count);
    throw std::runtime_error(usage);
}

}  // namespace
}  // namespace uroce::perf

int main(int argc, char** argv) {
    return uroce::perf::print_figure("uroce-costs",
                                     [&] { return uroce::perf::measure(std::span(argv, argc)); });
}
