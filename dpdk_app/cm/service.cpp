#include "dpdk_app/cm/service.hpp"

#include <fcntl.h>

#include "dpdk_app/link.hpp"
#include "host_abi/link_news.hpp"

namespace uroce {
namespace {

// Time enough to send a DREQ five times.
constexpr Time longest_farewell = std::chrono::milliseconds(1100);

// A program may be slow to read its events. It may also have been told not to see this link.
constexpr Time time_to_notice_link = std::chrono::seconds(10);

UniqueFd pipe_without_readers() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe");
    const UniqueFd reader(ends[0]);
    return UniqueFd(ends[1]);
}

UniqueFd new_reader_of(const UniqueFd& pipe) {
    const std::string path = "/proc/self/fd/" + std::to_string(pipe.get());
    return checked_fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open a pipe");
}

}  // namespace

void CmService::handle_link_change() {
    ids().set_link(link_.describe());
}

void CmService::await_disconnections(EventLoop& loop) {
    if (!is_disconnecting()) return;
    bool late = false;
    Alarm deadline(loop, [&late] { late = true; });
    deadline.set(monotonic_now() + longest_farewell);
    while (!late && link_.is_up() && is_disconnecting()) loop.handle_one_event();
}

bool CmService::awaits_listener(std::uint64_t service) {
    return monotonic_now() < started_at_ + time_to_notice_link &&
           abi::has_wildcard_listener(abi::RuntimeDir(), service);
}

CmService::Session::Session(CmService& service, const Caller& caller)
    : service_(service),
      caller_(caller),
      for_session_(caller.charge(Resource::cm_sessions)),
      for_pidfd_and_pipe_(caller.charge(Resource::descriptors, 2)),
      end_of_session_(pipe_without_readers()),
      id_(service.ids().open_session()) {
    service_.callers_[id_] = &caller_;
}

CmService::Session::~Session() {
    service_.ids().close_session(id_, monotonic_now());
    service_.callers_.erase(id_);
    for (const abi::Handle channel : channels_) service_.channels_.erase(channel);
    service_.flush();
}

template <typename Request>
typename Request::Reply CmService::Session::call(const Request& request) {
    const auto outcome = service_.ids().call(id_, request, monotonic_now());
    if (outcome.error != 0) throw Error(outcome.error);
    return outcome.reply;
}

template <typename Request>
typename Request::Reply CmService::Session::answer(const Request& request, Exchange& /*exchange*/) {
    if constexpr (std::is_same_v<Request, abi::CmConnect> || std::is_same_v<Request, abi::CmAccept>)
        check_qp_is_own(request.parameters.qpn);
    return call(request);
}

// A peer that is offered a QP for the second time ends the connection that it has with it.
void CmService::Session::check_qp_is_own(std::uint32_t qpn) const {
    const Owner& own = caller_.identity;
    Dataplane& dataplane = service_.link_.dataplane();
    const QueuePair* qp = dataplane.registry().find_qp(Qpn{qpn});
    if (qp == nullptr || qp->type == abi::QpType::ud) return;
    // A server may have dropped root between opening its session and opening the device.
    if (own.process > 0 && own.process == qp->owner.process) return;
    dataplane.call(only_core(qp->core), [&] {
        const bool other_process = own.process > 0 && qp->owner.process > 0;
        // An iWARP link would connect the QP by itself.
        const bool is_at_stake = qp->state() >= abi::QpState::rtr ||
                                 service_.link_.settings().transport == abi::TransportKind::iwarp;
        if (qp->owner.user != own.user || (other_process && is_at_stake))
            throw Error(EPERM, "QP " + std::to_string(qpn) + " is another program's");
    });
}

abi::Created CmService::Session::answer(const abi::CmCreateChannel& request, Exchange& exchange) {
    Channel channel{caller_.charge(Resource::descriptors)};
    exchange.attach(channel.signal.fd());
    if (request.wants_end_of_session != 0) exchange.attach(new_reader_of(end_of_session_));
    const abi::Created created = call(request);
    service_.channels_.emplace(created.handle, std::move(channel));
    channels_.insert(created.handle);
    return created;
}

abi::Nothing CmService::Session::answer(const abi::CmDestroyChannel& request,
                                        Exchange& /*exchange*/) {
    call(request);
    channels_.erase(request.channel);
    service_.channels_.erase(request.channel);
    return {};
}

bool CmService::Session::serve(Exchange& exchange) {
    using namespace abi;
    const bool served =
        exchange
            .dispatch<CmCreateChannel, CmDestroyChannel, CmTakeEvent, CmBind, CmDestroy, CmMigrate,
                      CmSetOptions, CmQuery, CmListen, CmResolveAddress, CmResolveRoute, CmConnect,
                      CmAccept, CmReject, CmNotify, CmDisconnect, CmQpAttributes, CmJoin, CmLeave>(
                *this);
    if (served) service_.flush();
    return served;
}

}  // namespace uroce
