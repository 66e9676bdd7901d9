// The two ends of a benchmark, and single samples between them.
#pragma once

#include "cli/bench/conversation.hpp"
#include "cli/bench/host.hpp"

namespace uroce::cli::bench {

// Two links in a runtime folder of their own: on a cable, or for iWARP on loopback.
class OwnLinks {
public:
    static constexpr const char* client_link = "bench-client";
    static constexpr const char* server_link = "bench-server";

    OwnLinks();
    OwnLinks(const OwnLinks&) = delete;
    OwnLinks& operator=(const OwnLinks&) = delete;
    ~OwnLinks();

    void start(abi::TransportKind transport) const;

private:
    std::string folder_;
};

struct Observation {
    Sample sample;
    Reached reached;
};

class Testbed {
public:
    Testbed(const Options& options, bool needs_devices);
    // Between two machines that have met. No sample may take longer than `patience`.
    Testbed(std::shared_ptr<LocalHost> client, Conversation& server, const Facts& introduction,
            Clock::duration patience);

    const Facts& client_facts() const { return client_->facts; }
    const Facts& server_facts() const { return server_->facts; }
    bool one_machine() const { return client_->boot_id == server_->boot_id; }
    bool is_iwarp() const { return client_->attachment().is_iwarp; }
    // The largest that both ends take.
    unsigned path_mtu() const;

    // Watches the idle testbed for a moment. Of two machines, it gives the busier one's.
    double cores_of_other_work();
    Observation take(const Job& job);

private:
    void use_remote_server(Conversation& server, const Facts& introduction);
    void check_transports() const;
    void check_gids() const;
    std::string address_for(const Job& job) const;
    bool one_link() const { return one_machine() && client_->link_id == server_->link_id; }
    Sample run_ucx_bandwidth(Job job);
    Sample run(const Job& job);
    Sample run_client(const Job& job, unsigned port);
    std::optional<CpuTime> cores_in_use(const Job& job, Child& client, Clock::time_point deadline);
    CpuTime cpu_time();
    Reached reached();

    std::unique_ptr<OwnLinks> own_links_;
    std::shared_ptr<LocalHost> client_;
    std::optional<Conversation> own_conversation_;
    std::unique_ptr<Host> server_;
    std::optional<std::string> remote_address_;
    std::optional<Clock::duration> patience_;  // unless the job decides
    std::map<unsigned, double> ucx_rates_;     // messages a second, by size
};

}  // namespace uroce::cli::bench
