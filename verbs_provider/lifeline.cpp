#include "verbs_provider/lifeline.hpp"

#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <set>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

// Under the fork lock. Never destroyed: programs close devices in their exit handlers.
std::set<UniqueFd*>& ends_to_close_in_a_child() {
    static auto& ends = *new std::set<UniqueFd*>;
    return ends;
}

void close_inherited_ends() {
    for (UniqueFd* end : ends_to_close_in_a_child()) end->reset();
}

}  // namespace

Lifeline::Lifeline() {
    ends_to_close_in_a_child();
    [[maybe_unused]] static const int installed =
        ::pthread_atfork(nullptr, nullptr, close_inherited_ends);
    const std::lock_guard lock(fork_lock());
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail(errno);
    nics_end_.reset(ends[0]);
    our_end_.reset(ends[1]);
    require(nics_end_ && our_end_, EMFILE);
    identity_ = DescriptorIdentity::of(our_end_.get());
    ends_to_close_in_a_child().insert(&our_end_);
}

Lifeline::~Lifeline() {
    const std::lock_guard lock(fork_lock());
    ends_to_close_in_a_child().erase(&our_end_);
    our_end_.reset();
}

void Lifeline::revoke(const abi::Revocation& revocation) const {
    const auto transfer = [this](long call, const void* data, std::size_t size) {
        long done = 0;
        do {
            done = ::syscall(call, our_end_.get(), data, size, MSG_NOSIGNAL, nullptr, nullptr);
        } while (done < 0 && errno == EINTR);
        return done > 0;
    };
    char answer = 0;
    if (DescriptorIdentity::of(our_end_.get()) == identity_ &&
        transfer(SYS_sendto, &revocation, sizeof revocation)) {
        transfer(SYS_recvfrom, &answer, sizeof answer);
    }
}

}  // namespace uroce::provider
