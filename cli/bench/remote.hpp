// A benchmark across two machines. The client asks, and the server answers, in lines of JSON over
// TCP. A request names a test and a kind of memory, and gives numbers, so a client cannot choose a
// command line or a file.
#pragma once

#include "cli/bench/host.hpp"

namespace uroce::cli::bench {

class Conversation {
public:
    explicit Conversation(UniqueFd socket) : socket_(std::move(socket)) {}

    void say(const Facts& message) const;
    // Nothing, if the other end has hung up.
    std::optional<Facts> hear(Clock::time_point deadline);

    std::string peer_address() const;
    // The interface that has this end's address.
    std::string interface() const;

private:
    UniqueFd socket_;
    std::string heard_;
};

// No further sample can be taken.
struct Disconnected {
    std::string cause;
};

class RemoteHost : public Host {
public:
    RemoteHost(const std::string& host, unsigned port);

    unsigned start_server(const Job& job) override;
    std::string stop_server() override;
    CpuTime cpu_time() override;
    Reached reached() override;

    const Conversation& conversation() const { return conversation_; }

private:
    Facts ask(const Facts& request);

    Conversation conversation_;
};

// Serves one client's run.
void serve(const Options& options);

}  // namespace uroce::cli::bench
