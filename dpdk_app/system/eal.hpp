// DPDK's environment: the calling thread as the main lcore, and an lcore for each dataplane core.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace uroce {

// The cores that the calling thread may run on.
std::vector<unsigned> allowed_cores();
// If this thread may use another. It stays free to come back.
void move_to_another_core();

// What DPDK must be told at its start of the port to come.
struct EalPort {
    // With any arguments after a comma. Their buffers take hugepages.
    std::vector<std::string> pci_devices;
    std::size_t buffer_mebibytes = 64;  // otherwise they take up to this much ordinary memory
};

class Eal {
public:
    // It probes no device but the port's, and keeps its files in `runtime_dir`. With no cores
    // given, there is one dataplane lcore, which may run anywhere.
    Eal(const std::string& runtime_dir, const std::vector<unsigned>& dataplane_cores,
        const EalPort& port = {});
    Eal(const Eal&) = delete;
    Eal& operator=(const Eal&) = delete;
    ~Eal();

    // Calls `dataplane` on each dataplane lcore, with its index.
    void launch(std::function<void(unsigned)> dataplane);
    void join();

private:
    std::function<void(unsigned)> dataplane_;
};

}  // namespace uroce
