#include "verbs_provider/link/lifeline.hpp"

#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <set>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"

namespace uroce::provider {
namespace {

// The fork lock guards this set. It is never destroyed: programs close devices in exit handlers.
std::set<Lifeline*>& lifelines() {
    static auto& all = *new std::set<Lifeline*>;
    return all;
}

}  // namespace

void Lifeline::close_inherited_ends() {
    for (Lifeline* lifeline : lifelines()) {
        if (!lifeline->is_still_ours()) lifeline->our_end_.release();
        lifeline->our_end_.reset();
    }
}

Lifeline::Lifeline() {
    lifelines();
    [[maybe_unused]] static const int installed =
        ::pthread_atfork(nullptr, nullptr, close_inherited_ends);
    const std::lock_guard lock(fork_lock());
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail(errno);
    nics_end_.reset(ends[0]);
    our_end_.reset(ends[1]);
    require(nics_end_ && our_end_, EMFILE);
    identity_ = identity_of(our_end_.get());
    lifelines().insert(this);
}

Lifeline::~Lifeline() {
    const std::lock_guard lock(fork_lock());
    lifelines().erase(this);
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
    const std::lock_guard lock(turn_);
    if (is_still_ours() && transfer(SYS_sendto, &revocation, sizeof revocation)) {
        transfer(SYS_recvfrom, &answer, sizeof answer);
    }
}

}  // namespace uroce::provider
