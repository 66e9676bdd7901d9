// DPDK's environment: the calling thread as the main lcore, and one lcore for the dataplane.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace uroce {

// The cores that the calling thread may run on.
std::vector<unsigned> allowed_cores();

class Eal {
public:
    // It probes no device, and keeps its files in `runtime_dir`.
    Eal(const std::string& runtime_dir, std::optional<unsigned> dataplane_core);
    Eal(const Eal&) = delete;
    Eal& operator=(const Eal&) = delete;
    ~Eal();

    void launch(std::function<void()> dataplane);
    void join();

private:
    std::function<void()> dataplane_;
};

}  // namespace uroce
