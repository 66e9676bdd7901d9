// Finding running links and talking to them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/failure.hpp"
#include "common/os/unique_fd.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/diagnosis.hpp"
#include "host_abi/qp_list.hpp"
#include "host_abi/runtime_dir.hpp"

namespace uroce::cli {

abi::RuntimeDir prepared_runtime_dir();

void check_link_name(const std::string& name);

Failure unknown_link(const std::string& name);

inline constexpr const char* no_link_advice =
    "No link is running. `uroce link add NAME` starts one.";

// A connection to one running link. Making it finds out whether the link answers. If it does not,
// every request fails at once.
class LinkConnection {
public:
    // How long to wait for a link that is known to answer, and has much to do.
    static constexpr std::chrono::seconds long_patience{15};

    static std::optional<LinkConnection> find(const std::string& name);
    // Fails if the link does not run.
    static LinkConnection open(const std::string& name);
    // Those of the named links that run. They are asked together, so silent ones share one wait.
    static std::vector<LinkConnection> find_all(const std::vector<std::string>& names);
    static std::vector<LinkConnection> all();
    // Does not wait for any link to answer.
    static std::vector<std::string> running_names();

    const std::string& name() const { return name_; }
    int socket() const { return socket_.get(); }
    bool answers() const { return answers_; }
    Failure silence() const;
    // 0 if the process is outside our PID namespace.
    pid_t pid() const;

    // These fail if the link refuses or stays silent. If it has gone, they return nothing.
    std::optional<std::vector<abi::QpRecord>> qps(const abi::ListQps& filter) const;
    bool hold_while_alive(pid_t holder) const;
    std::optional<abi::TransportKind> transport() const;

    template <typename Request>
    std::optional<abi::Answer<typename Request::Reply>> ask(
        const Request& request, std::span<const int> fds = {},
        std::chrono::milliseconds patience = abi::link_patience) const {
        begin_request(patience);
        auto answer = abi::call(socket_.get(), request, fds);
        if (!succeeded(answer.error, answer.explanation)) return std::nullopt;
        return answer;
    }

    // The text of the file that came with an answer.
    std::string read_attachment(const std::vector<UniqueFd>& fds) const;

private:
    LinkConnection(std::string name, UniqueFd socket)
        : name_(std::move(name)), socket_(std::move(socket)) {}

    static std::optional<LinkConnection> connect(const std::string& name);
    void begin_request(std::chrono::milliseconds patience) const;
    bool succeeded(int error, const std::string& explanation) const;

    std::string name_;
    UniqueFd socket_;  // none if the link has no room for another connection
    bool answers_ = false;
};

// For a command that only a RoCE link can serve. `instead` is what to do for an iWARP link.
void require_roce(const LinkConnection& link, const std::string& command, const char* instead);

}  // namespace uroce::cli
