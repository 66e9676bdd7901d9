// How a switch is configured. The defaults are a switch that is well set up for RoCE.
#pragma once

#include <string>
#include <vector>

#include "common/toml_file/value.hpp"
#include "roce_engine/congestion/settings.hpp"

namespace uroce::sim {

inline constexpr std::uint32_t max_switch_mtu = 9216;
inline constexpr unsigned max_switch_ports = 4096;
inline constexpr PrioritySet usual_lossless = only_priority(3) | only_priority(4);

// What a port does with 802.3x pauses. With `on` it sends them too, for all its traffic.
enum class GlobalPause : std::uint8_t { off, obey, on };

// The thresholds are on the bytes that came in by one port, with one priority, and have not left.
struct PfcSettings {
    PrioritySet priorities = usual_lossless;
    bool sends = true;
    bool obeys = true;
    GlobalPause global = GlobalPause::off;

    // Without `xoff_bytes`, the threshold is `alpha` times the free buffer.
    std::optional<std::uint64_t> xoff_bytes;
    double alpha = 0.125;
    std::uint64_t xon_offset_bytes = 20'000;  // below the threshold
    std::optional<std::uint64_t> headroom_bytes;
    std::uint16_t quanta = wire::longest_pause_quanta;
};

// The thresholds are on one egress queue.
struct EcnSettings {
    PrioritySet priorities = usual_lossless;
    std::uint64_t kmin_bytes = 150'000;
    std::uint64_t kmax_bytes = 1'430'000;
    double pmax = 1;
    // A frame is judged by the bytes behind it as it leaves, or else by those ahead as it comes.
    bool marks_at_dequeue = true;

    double probability(std::uint64_t queue_bytes) const;
};

struct WatchdogSettings {
    bool enabled = false;
    Time detect = std::chrono::milliseconds(200);
    Time poll = std::chrono::milliseconds(100);
    Time restore = std::chrono::milliseconds(200);
    bool drops = true;  // or forwards, in spite of the pauses
};

struct PortSettings {
    std::string name;
    double bits_per_second = 100e9;
    Time cable_delay = std::chrono::microseconds(1);
    std::uint32_t mtu = max_switch_mtu;

    Trust trust = Trust::dscp;
    DscpMap priority_of_dscp = usual_dscp_map;
    // For frames that come in by this port, once they have their priority.
    std::array<std::optional<std::uint8_t>, dscp_count> rewritten_dscp{};

    // Strict priorities go first, from the highest. The others share the rest by weight.
    PrioritySet strict = only_priority(6);
    std::array<std::uint8_t, priority_count> weights{1, 1, 1, 1, 1, 1, 1, 1};

    // A queue takes lossy frames up to this limit, or else to `lossy_alpha` times the free buffer.
    std::optional<std::uint64_t> lossy_limit_bytes;
    double lossy_alpha = 1;

    PfcSettings pfc;
    EcnSettings ecn;
    WatchdogSettings watchdog;

    // The one that is set, or else enough for this cable and MTU, and a NIC that is slow to stop.
    std::uint64_t headroom_bytes() const;
};

struct SwitchSettings {
    std::uint64_t buffer_bytes = 32 << 20;  // shared; headroom comes on top
    PortSettings defaults;
    std::vector<PortSettings> ports;  // the first few, or all

    const PortSettings& port(std::size_t index) const {
        return index < ports.size() ? ports[index] : defaults;
    }
};

// The keys that a caller reads for itself, beside the switch's.
struct OtherKeys {
    toml_file::Words of_switch;
    toml_file::Words of_port;
};

// These change only what the table mentions, and throw a Mistake. In a switch's table, a port's
// keys are for all ports, and each [[port]] is for the next.
SwitchSettings read_switch_settings(const toml_file::Value& table, const OtherKeys& others = {},
                                    SwitchSettings settings = {});
void read_keys_for_all_ports(const toml_file::Value& table, const OtherKeys& others,
                             SwitchSettings& settings);
void read_keys_for_each_port(const toml_file::Value& table, const OtherKeys& others,
                             SwitchSettings& settings);

}  // namespace uroce::sim
