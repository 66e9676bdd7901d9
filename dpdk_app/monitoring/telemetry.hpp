// The link's commands on DPDK's telemetry socket.
#pragma once

#include <future>
#include <vector>

#include "common/os/event_loop.hpp"
#include "dpdk_app/control/report.hpp"

struct rte_tel_data;

namespace uroce {

// DPDK calls on a thread for each client, and with no context. So a process has one of these, and
// each question is passed to the control thread.
class Telemetry {
public:
    Telemetry(EventLoop& loop, Link& link, const Reporter& reporter);
    Telemetry(const Telemetry&) = delete;
    Telemetry& operator=(const Telemetry&) = delete;
    ~Telemetry();

private:
    // False makes the answer null.
    using Command = bool (Telemetry::*)(std::string_view parameter, rte_tel_data* answer) const;

    template <Command command>
    static int ask(const char* name, const char* parameter, rte_tel_data* answer) noexcept;
    void answer_questions();

    bool describe_link(std::string_view parameter, rte_tel_data* answer) const;
    bool list_counters(std::string_view parameter, rte_tel_data* answer) const;
    bool list_numbers(std::string_view parameter, rte_tel_data* answer) const;
    bool describe_qp(std::string_view parameter, rte_tel_data* answer) const;

    Link& link_;
    const Reporter& reporter_;
    std::vector<std::packaged_task<bool()>> questions_;
    Alarm alarm_;
};

}  // namespace uroce
