// Finding running links and talking to them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/failure.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/diagnosis.hpp"
#include "host_abi/qp_list.hpp"
#include "host_abi/runtime_dir.hpp"
#include "host_abi/unique_fd.hpp"

namespace uroce::cli {

abi::RuntimeDir prepared_runtime_dir();

void check_link_name(const std::string& name);

Failure unknown_link(const std::string& name);

inline constexpr const char* no_link_advice =
    "No link is running. `uroce link add NAME` starts one.";

// A connection to one link. No request waits longer than the connection's patience.
class Link {
public:
    static constexpr std::chrono::seconds usual_patience{15};
    static constexpr std::chrono::seconds short_patience{3};

    static std::optional<Link> find(const std::string& name,
                                    std::chrono::seconds patience = usual_patience);
    // Fails if the link does not run.
    static Link open(const std::string& name, std::chrono::seconds patience = usual_patience);
    static std::vector<Link> all(std::chrono::seconds patience = usual_patience);

    const std::string& name() const { return name_; }
    int socket() const { return socket_.get(); }
    // 0 if the process is outside our PID namespace.
    pid_t pid() const;

    // These fail if the link refuses or stays silent. If it has gone, they return nothing.
    std::optional<std::string> report(const abi::ReportLink& request) const;
    std::optional<std::vector<abi::QpRecord>> qps(const abi::ListQps& filter) const;
    bool hold_while_alive(pid_t holder) const;
    bool set_faults(const abi::SetFaults& rates) const;
    std::optional<abi::PresentFaults> faults() const;
    // The memfd of the rings, which fill until this connection ends.
    std::optional<std::pair<UniqueFd, abi::CaptureLayout>> start_capture(
        const abi::StartCapture& request) const;
    void ask_to_stop() const;

    bool hangs_up_within(std::chrono::seconds patience) const;

private:
    Link(std::string name, UniqueFd socket) : name_(std::move(name)), socket_(std::move(socket)) {}

    template <typename Request>
    std::optional<abi::Answer<typename Request::Reply>> ask(std::span<const int> fds = {},
                                                            const Request& request = {}) const;

    std::string read_attachment(const std::vector<UniqueFd>& fds) const;

    std::string name_;
    UniqueFd socket_;
};

}  // namespace uroce::cli
