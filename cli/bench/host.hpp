// One end of a benchmark: a machine, and perhaps a verbs device on it.
#pragma once

#include <memory>

#include "cli/bench/tools.hpp"

namespace uroce::cli::bench {

// Seconds, since some time in the past.
struct CpuTime {
    double machine = 0;  // on all cores, whoever used them
    double uroced = 0;
};

class Host {
public:
    virtual ~Host() = default;

    // Returns its TCP port, once it listens.
    virtual unsigned start_server(const Job& job) = 0;
    // Returns the last that it said.
    virtual std::string stop_server() = 0;
    virtual CpuTime cpu_time() = 0;
    // Since its link started. Zeros if its device is no link.
    virtual Reached reached() = 0;

    Facts facts;          // for the record
    std::string boot_id;  // tells whether two ends share a machine
    std::string link_id;  // and a uroced
};

class LocalHost : public Host {
public:
    // Without a device, it can run only the baselines.
    LocalHost(const std::string& device, std::optional<unsigned> gid_index);

    unsigned start_server(const Job& job) override;
    std::string stop_server() override;
    CpuTime cpu_time() override;
    Reached reached() override;

    // For the baselines, which otherwise stay on loopback.
    void use_interface(const std::string& name);
    const Attachment& attachment() const { return attachment_; }

private:
    void attach_link();
    void examine_device(std::optional<unsigned> gid_index);

    Attachment attachment_;
    pid_t uroced_ = 0;
    std::unique_ptr<Child> server_;
};

}  // namespace uroce::cli::bench
