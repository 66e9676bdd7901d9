// The ioctls of a umad node, each of which becomes a command to the link.
#include <sys/ioctl.h>

#include <cstdarg>

#include "host_abi/control_client.hpp"
#include "host_abi/mad.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/kernel_view/next.hpp"
#include "verbs_provider/mad/device_node.hpp"

namespace uroce::provider {
namespace {

using Kind = abi::MadCommand::Kind;

void send_to_link(int node, std::span<const std::byte> message, std::span<const int> fds = {}) {
    while (const int error = send_message(node, message, {}, fds)) {
        require(error == EAGAIN, abi::means_link_has_gone(error) ? EPIPE : error);
        pollfd room{node, POLLOUT, 0};
        ::poll(&room, 1, -1);
    }
}

// The answer has a socket of its own, since another thread may be reading the node.
std::uint32_t ask(int node, const abi::MadCommand& command) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail(errno);
    const UniqueFd ours(ends[0]);
    UniqueFd theirs(ends[1]);
    static_assert(abi::has_no_gaps<abi::MadCommand>);
    send_to_link(node, bytes_of(command), std::span(ends).last(1));
    theirs.reset();
    send_to_link(node, std::array<std::byte, abi::mad_filler_bytes>{});
    const auto answer = abi::receive_answer<abi::MadAgent>(ours.get());
    if (abi::means_link_has_gone(answer.error)) fail(EPIPE);
    if (answer.error != 0) fail(answer.error, answer.explanation);
    return answer.reply.number;
}

template <typename Request>
void register_agent(int node, Request& request, std::uint32_t oui) {
    abi::MadRegistration registration{
        .qpn = request.qpn,
        .oui = oui,
        .management_class = request.mgmt_class,
        .class_version = request.mgmt_class_version,
        .rmpp_version = request.rmpp_version,
        .implies_pkey_index = std::is_same_v<Request, ib_user_mad_reg_req2>};
    std::memcpy(registration.methods.data(), request.method_mask, sizeof registration.methods);
    request.id = ask(node, {.kind = Kind::register_agent, .registration = registration});
}

template <typename Argument>
Argument& given(void* argument) {
    require(argument != nullptr, EFAULT);
    return *static_cast<Argument*>(argument);
}

void control(int node, unsigned request, void* argument) {
    if (request == IB_USER_MAD_ENABLE_PKEY) {
        ask(node, {.kind = Kind::enable_pkey_index});
    } else if (request == IB_USER_MAD_UNREGISTER_AGENT) {
        ask(node, {.kind = Kind::unregister_agent, .agent = given<std::uint32_t>(argument)});
    } else if (request == IB_USER_MAD_REGISTER_AGENT) {
        auto& wanted = given<ib_user_mad_reg_req>(argument);
        register_agent(node, wanted, wanted.oui[0] << 16 | wanted.oui[1] << 8 | wanted.oui[2]);
    } else {
        auto& wanted = given<ib_user_mad_reg_req2>(argument);
        // The flags that come back are those that are supported.
        if (std::exchange(wanted.flags, 0) != 0)
            fail(EINVAL, "the link has no RMPP, so a management agent can have no flags");
        register_agent(node, wanted, wanted.oui);
    }
}

bool is_mad_request(unsigned request) {
    return request == IB_USER_MAD_ENABLE_PKEY || request == IB_USER_MAD_REGISTER_AGENT ||
           request == IB_USER_MAD_REGISTER_AGENT2 || request == IB_USER_MAD_UNREGISTER_AGENT;
}

}  // namespace
}  // namespace uroce::provider

// NOLINTNEXTLINE(cert-dcl50-cpp): the C library's is variadic
UROCE_INTERPOSE(int, ioctl, int fd, unsigned long request, ...) {
    using namespace uroce::provider;
    std::va_list arguments;
    va_start(arguments, request);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);
    // The kernel, too, reads only the low half.
    const auto code = static_cast<unsigned>(request);
    if (!is_mad_request(code) || !is_mad_node(fd)) return UROCE_NEXT(ioctl)(fd, request, argument);
    return minus_one_on(attempt([&] { control(fd, code, argument); }));
}
