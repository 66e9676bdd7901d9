#include "dpdk_app/clients/qp_failure_log.hpp"

#include <spdlog/spdlog.h>

#include "common/os/clock.hpp"
#include "dpdk_app/clients/qp_records.hpp"
#include "verbs_core/queue_pair.hpp"

namespace uroce {
namespace {

constexpr std::chrono::seconds period_length{5};

void write_line(const abi::QpRecord& qp) {
    const std::string peer_qp = qp.peer_qpn != 0 ? fmt::format(" QP {:#08x} at", qp.peer_qpn) : "";
    const std::string peer =
        qp.connected ? fmt::format(", to{} {},", peer_qp, to_string(qp.peer_address)) : "";
    const abi::QpFailureWords why = abi::words_for(qp.failure);
    spdlog::warn("{} QP {:#08x} of process {} ({}){} failed with {}: {}", abi::name_of(qp.type),
                 qp.number, qp.owner.pid, qp.owner.name(), peer, why.name, why.explanation);
}

void write_line(const abi::QpOwner& dead) {
    spdlog::warn(
        "process {} ({}) ended in the middle of a transfer, and its memory went with it; that "
        "explains any protection or access error just now, on its QPs or their peers",
        dead.pid, dead.name());
}

}  // namespace

QpFailureLog::QpFailureLog(EventLoop& loop)
    : write_alarm_(loop, [this] { write_new_lines(); }),
      end_alarm_(loop, [this] { end_period(); }) {}

QpFailureLog::~QpFailureLog() {
    end_period();
}

void QpFailureLog::note(const QueuePair& qp, const abi::QpOwner& owner) {
    {
        const std::scoped_lock lock(mutex_);
        if (period_.recorded == lines_per_period) {
            ++period_.others_by_cause[static_cast<std::size_t>(qp.failure)];
            return;
        }
        period_.first_failures[period_.recorded++] = record_of(qp, owner);
    }
    write_alarm_.ring_now();
}

void QpFailureLog::note_death(const abi::QpOwner& owner) {
    {
        const std::scoped_lock lock(mutex_);
        if (period_.deaths == lines_per_period) return;
        period_.first_deaths[period_.deaths++] = owner;
    }
    write_alarm_.ring_now();
}

// Both work on a copy, so that the dataplane never waits for the log's file.
void QpFailureLog::write_new_lines() {
    std::unique_lock lock(mutex_);
    const Period so_far = period_;
    lock.unlock();
    if (written_ + deaths_written_ == 0 && so_far.recorded + so_far.deaths != 0)
        end_alarm_.set(monotonic_now() + period_length);
    write_lines_of(so_far);
}

void QpFailureLog::end_period() {
    std::unique_lock lock(mutex_);
    const Period ended = std::exchange(period_, {});
    lock.unlock();
    write_lines_of(ended);
    written_ = deaths_written_ = 0;

    std::string causes;
    for (std::size_t cause = 0; cause < ended.others_by_cause.size(); ++cause) {
        if (ended.others_by_cause[cause] == 0) continue;
        causes +=
            fmt::format("{}{} with {}", causes.empty() ? "" : ", ", ended.others_by_cause[cause],
                        abi::words_for(static_cast<abi::QpFailure>(cause)).name);
    }
    if (!causes.empty()) spdlog::warn("more QPs failed than are logged one by one: {}", causes);
}

void QpFailureLog::write_lines_of(const Period& period) {
    while (written_ < period.recorded) write_line(period.first_failures[written_++]);
    while (deaths_written_ < period.deaths) write_line(period.first_deaths[deaths_written_++]);
}

}  // namespace uroce
