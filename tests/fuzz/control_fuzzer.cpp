// Requests of any content, with descriptors of any kind, to a whole link in this process. Once the
// connection has closed, the link must hold nothing for it, and another client's QP is as it was.
#include <sanitizer/common_interface_defs.h>
#include <spdlog/spdlog.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "common/os/clock.hpp"
#include "dpdk_app/control/server.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/runtime_dir.hpp"
#include "ports/dpdk/probing.hpp"
#include "tests/fuzz/input.hpp"

namespace uroce::test {
namespace {

using namespace abi;

constexpr std::size_t most_requests = 48;
constexpr std::uint64_t file_bytes = 16384;
constexpr Gid localhost{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
constexpr Gid group{0xff, 0x0e};

std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

// The fuzzer would otherwise open its pipes to the symbolizer after they were counted.
std::ptrdiff_t descriptors_at_rest() {
    std::array<char, 64> name{};
    __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());
    return open_descriptors();
}

// The link has a file open for a moment whenever it writes its counters.
bool comes_down_to(std::ptrdiff_t descriptors) {
    const Time deadline = monotonic_now() + std::chrono::seconds(20);
    while (open_descriptors() > descriptors) {
        if (monotonic_now() > deadline) return false;
    }
    return true;
}

class RunningLink {
public:
    RunningLink() {
        ::signal(SIGPIPE, SIG_IGN);  // as uroced does
        spdlog::set_level(spdlog::level::off);
        ::setenv("UROCE_HUGEPAGES", "off", 1);
        insist(::mkdtemp(folder_.data()) != nullptr, "there is a folder for the link");
        ::setenv(runtime_dir_variable, folder_.c_str(), 1);
        std::promise<void> ready;
        std::future<void> started = ready.get_future();
        thread_ = std::thread([&] {
            const LinkSettings options =
                check_request({"fuzzed", {{"group", std::to_string(::getegid())}}});
            std::filesystem::permissions(folder_, std::filesystem::perms(0750));
            EventLoop loop;
            Eal eal(folder_, {}, needs_of_eal(options.port));
            const std::unique_ptr<Link> link = open_link(options, eal, loop);
            const Server server(*link, loop, RuntimeDir().socket_path(options.name));
            ready.set_value();
            loop.run();
        });
        started.wait();

        std::array<int, 2> ends{};
        insist(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "there is a lifeline");
        files.emplace_back(static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0)));
        files.emplace_back(::open("/proc/self/mem", O_RDWR));
        files.emplace_back(ends[0]);
        files.emplace_back(ends[1]);
        files.push_back(SharedMemory::create("fuzzed", file_bytes, false).fd);
        files.emplace_back(::open("/dev/null", O_RDONLY));
        files.emplace_back(::open("/proc/self/maps", O_RDONLY));
    }
    RunningLink(const RunningLink&) = delete;
    ~RunningLink() {
        call(connect().get(), StopLink{});
        thread_.join();
        std::error_code ignored;
        std::filesystem::remove_all(folder_, ignored);
    }

    static UniqueFd connect() { return RuntimeDir().connect("fuzzed"); }
    std::array<int, 4> identity() const {
        return {files[0].get(), files[1].get(), files[2].get(), files[6].get()};
    }

    std::vector<UniqueFd> files;

private:
    std::string folder_ = std::filesystem::temp_directory_path() / "uroce-fuzz-XXXXXX";
    std::thread thread_;
};

struct Bystander {
    explicit Bystander(const RunningLink& link) {
        call(socket.get(), OpenDevice{}, link.identity());
        const Handle pd = call(socket.get(), AllocatePd{}).reply.handle;
        const Handle cq = call(socket.get(), CreateCq{1}).reply.handle;
        qp = call(socket.get(), CreateQp{QpType::rc, 0, {}, pd, cq, cq}).reply;
        call(socket.get(), ModifyQp{qp.handle, qp_mask::state, {.state = QpState::error}});
    }

    bool is_untouched() const {
        return call(socket.get(), QueryQp{qp.handle}).reply.state == QpState::error;
    }

    UniqueFd socket = RunningLink::connect();
    CreatedQp qp{};
};

class Talker {
public:
    Talker(Input& input, const RunningLink& link, std::uint32_t foreign_qpn)
        : input_(input), link_(link), words_{0, 1, 4096, ~0U, 1U << 31, foreign_qpn} {}

    void run() {
        const bool uses_cm = input_.below(4) == 3;
        if (uses_cm) {
            ask(OpenCm{}, std::array{link_.files[0].get()});
        } else {
            ask(OpenDevice{}, link_.identity());
        }
        for (std::size_t count = 0; count != most_requests && input_.has_more(); ++count) {
            const std::uint32_t kind = input_.below(16);
            if (kind == 15) {
                say_anything();
            } else if (uses_cm != (kind == 14)) {
                ask_the_cm();
            } else {
                use_a_verb();
            }
        }
        ::shutdown(socket_.get(), SHUT_WR);
        for (SocketMessage message; receive_message(socket_.get(), message) == 0;) {
        }
    }

private:
    Handle any_of(Operation maker) {
        const std::vector<Handle>& made = made_[maker];
        return made.empty() ? 0 : input_.one_of(made);
    }

    template <typename Request>
    void ask(const Request& request, std::span<const int> fds = {}) {
        const bool faithful = input_.below(4) != 3;
        std::vector<int> sent(fds.begin(), fds.end());
        for (unsigned extra = faithful ? 0 : input_.below(4); extra != 0; --extra)
            sent.insert(sent.begin() + input_.below(sent.size() + 1),
                        input_.one_of(link_.files).get());
        const auto answer =
            call(socket_.get(), faithful ? request : input_.damaged(request, words_), sent);
        if (answer.error != 0 || sizeof answer.reply < sizeof(Handle)) return;
        const auto handle = wire::load<Handle>(bytes_of(answer.reply).data());
        made_[Request::operation].push_back(handle);
        words_.push_back(handle);
        if constexpr (requires { answer.reply.qpn; }) words_.push_back(answer.reply.qpn);
    }

    void bring_up(Handle qp) {
        using namespace qp_mask;
        QpAttributes wanted{.path = {localhost},
                            .destination_qpn = input_.one_of(words_),
                            .path_mtu_bytes = 1024,
                            .state = QpState::init,
                            .port = 1};
        if (input_.ConsumeBool()) wanted.path.destination.back() = 2;
        ask(ModifyQp{qp, state | pkey_index | port | abi::qp_mask::access, wanted});
        wanted.state = QpState::rtr;
        ask(ModifyQp{qp,
                     state | path | path_mtu | destination_qpn | receive_psn | responder_resources |
                         min_rnr_timer,
                     wanted});
    }

    void use_a_verb() {
        using enum Operation;
        const std::array file{link_.files[4].get()};
        const std::uint32_t size = 1 + input_.below(64);
        const auto flag = static_cast<Flag>(input_.below(3));
        const std::uint32_t deed = input_.below(21);
        if (deed == 0) ask(AllocatePd{});
        if (deed == 1) ask(CreateCq{size, any_of(create_channel)});
        if (deed == 2) {
            const auto type = input_.PickValueInArray(
                {QpType::rc, QpType::uc, QpType::ud, QpType::xrc_send, QpType::xrc_receive});
            ask(CreateQp{type,
                         flag,
                         {},
                         any_of(type == QpType::xrc_receive ? open_xrc_domain : allocate_pd),
                         any_of(create_cq),
                         any_of(create_cq),
                         any_of(create_srq),
                         size,
                         size});
        }
        if (deed == 3) ask(Destroy{input_.one_of(words_)});
        if (deed == 4) bring_up(any_of(create_qp));
        if (deed == 5)
            ask(ModifyQp{
                any_of(create_qp), qp_mask::state, {.state = static_cast<QpState>(size % 8)}});
        if (deed == 6) ask(QueryQp{any_of(create_qp)});
        if (deed == 7) {
            ask(RegisterRegion{any_of(allocate_pd),
                               flag != 0 ? any_of(register_region) : 0,
                               0,
                               file_bytes,
                               0,
                               size,
                               flag,
                               {},
                               {},
                               1,
                               {{{0, file_bytes, 0}}}},
                file);
        }
        if (deed == 8) ask(AllocateWindow{any_of(allocate_pd), flag});
        if (deed == 9) ask(CreateChannel{});
        if (deed == 10) ask(ResizeCq{any_of(create_cq)});
        if (deed == 11)
            ask(CreateSrq{any_of(allocate_pd), any_of(open_xrc_domain), any_of(create_cq), size,
                          1});
        if (deed == 12) ask(ModifySrq{any_of(create_srq), flag, 1, {}, size / 2});
        if (deed == 13) ask(OpenXrcDomain{flag}, std::span(file).first(size % 2));
        if (deed == 14) ask(OpenQp{any_of(open_xrc_domain), input_.one_of(words_)});
        if (deed == 15) ask(ChangeMulticast{any_of(create_qp), group, flag});
        if (deed == 16) ask(ReportLink{});
        if (deed == 17) ask(ReserveRing{any_of(flag != 0 ? create_cq : create_srq), size});
        if (deed == 18) ask(RaiseCqEvent{any_of(create_cq)});
        if (deed == 19) {
            ask(StageSpans{flag != 0 ? any_of(stage_spans) : 0,
                           static_cast<Flag>(size % 2),
                           {},
                           1,
                           {{{size, 1, 0}}}},
                file);
        }
        if (deed == 20) {
            ask(RegisterRegion{.pd = any_of(allocate_pd),
                               .length = file_bytes,
                               .access = size,
                               .staged = any_of(stage_spans)});
        }
    }

    void ask_the_cm() {
        const Handle channel = any_of(Operation::cm_create_channel);
        const Handle id = any_of(Operation::cm_bind);
        const auto port = static_cast<std::uint16_t>(7000 + input_.below(2));
        const std::uint32_t deed = input_.below(8);
        if (deed == 0) ask(CmCreateChannel{});
        if (deed == 1) ask(CmBind{channel, CmPortSpace::tcp, QpType::rc, {}, {localhost, port}});
        if (deed == 2) ask(CmListen{id});
        if (deed == 3) {
            ask(CmResolveAddress{id, localhost, {localhost, port}});
            ask(CmResolveRoute{id});
            ask(CmConnect{id, {.qpn = input_.one_of(words_)}});
        }
        if (deed == 4) ask(CmTakeEvent{channel});
        if (deed == 5) ask(CmAccept{id + input_.below(4), {.qpn = input_.one_of(words_)}});
        if (deed == 6) ask(CmDestroy{id});
        if (deed == 7) ask(CmDestroyChannel{channel});
    }

    // Apart from what is meant to outlast a connection, or is slow by design.
    void say_anything() {
        using enum Operation;
        const RequestHeader header{input_.below(8) != 7 ? version : input_.any<std::uint32_t>(),
                                   static_cast<Operation>(input_.below(64))};
        for (const Operation spared : {stop_link, hold_link, start_capture}) {
            if (header.operation == spared) return;
        }
        std::vector<std::byte> body(input_.below(4) != 3 ? input_.below(128) : input_.below(5000));
        input_.damage(body, words_);
        SocketMessage answer;
        if (send_message(socket_.get(), bytes_of(header), body) == 0)
            receive_message(socket_.get(), answer);
    }

    Input& input_;
    const RunningLink& link_;
    UniqueFd socket_ = RunningLink::connect();
    std::vector<std::uint32_t> words_;
    std::map<Operation, std::vector<Handle>> made_;
};

}  // namespace
}  // namespace uroce::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace uroce::test;
    static const RunningLink link;
    static const Bystander bystander(link);
    static const std::ptrdiff_t descriptors = bystander.is_untouched() ? descriptors_at_rest() : 0;
    Input input(data, size);
    Talker(input, link, bystander.qp.qpn).run();
    insist(bystander.is_untouched(), "another client's QP is as it was");
    insist(comes_down_to(descriptors), "a closed connection leaves no descriptor");
    return 0;
}
