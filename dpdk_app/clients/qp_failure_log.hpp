// Logs why QPs fail. The dataplane only leaves a record, and the control thread writes the line.
#pragma once

#include <mutex>

#include "common/os/event_loop.hpp"
#include "host_abi/qp_list.hpp"

namespace uroce {

struct QueuePair;

// A period begins with a failure. Its first few failures get a line each, and the rest are counted
// by cause, for one line at its end.
class QpFailureLog {
public:
    explicit QpFailureLog(EventLoop& loop);
    QpFailureLog(const QpFailureLog&) = delete;
    QpFailureLog& operator=(const QpFailureLog&) = delete;
    ~QpFailureLog();

    // On the QP's core. It never allocates.
    void note(const QueuePair& qp, const abi::QpOwner& owner);
    // A process loses its memory a moment before the link hears of its end. A transfer in between
    // fails as if the program had a wrong key, so the log puts that right. It never allocates.
    void note_death(const abi::QpOwner& owner);

private:
    static constexpr std::size_t lines_per_period = 10;

    struct Period {
        std::array<abi::QpRecord, lines_per_period> first_failures;
        std::size_t recorded;
        std::array<std::uint64_t, abi::qp_failure_count> others_by_cause;
        std::array<abi::QpOwner, lines_per_period> first_deaths;
        std::size_t deaths;
    };

    void write_new_lines();
    void end_period();
    void write_lines_of(const Period& period);

    std::mutex mutex_;
    Period period_{};
    std::size_t written_ = 0;  // of this period's records
    std::size_t deaths_written_ = 0;
    Alarm write_alarm_;
    Alarm end_alarm_;
};

}  // namespace uroce
