// Two links on a bad cable, under programs that connect, register and verify without end.
#include <chrono>
#include <thread>

#include "host_abi/control_client.hpp"
#include "host_abi/diagnosis.hpp"
#include "host_abi/runtime_dir.hpp"
#include "tests/endurance/watching.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* left_address = "198.18.0.1";
constexpr const char* right_address = "198.18.0.2";

LinkProcess plug(const char* name, const std::string& address) {
    return LinkProcess(name,
                       {"--cable", runtime_folder() + "/cable", "--address", address + "/24"});
}

void spoil(const LinkProcess& link) {
    const abi::SetFaults faults{.drop = 0.005,
                                .duplicate = 0.002,
                                .reorder = 0.002,
                                .corrupt = 0.001,
                                .seed = static_cast<std::uint64_t>(link.pid())};
    must(abi::call(abi::RuntimeDir().connect(link.name()).get(), faults).error);
}

void churn_registrations(Progress& progress) {
    Conversation conversation(left_address, right_address);
    for (unsigned seed = 0; progress.step(); ++seed) {
        conversation.register_anew(seed);
        progress.verified_bytes += conversation.verify(seed);
    }
}

void churn_connections(Progress& progress) {
    for (unsigned seed = 0; progress.step(); ++seed)
        progress.verified_bytes += Conversation(right_address, left_address).verify(seed);
}

// Returns the most memory that a link had meanwhile.
std::size_t soak(const LinkProcess& left, const LinkProcess& right, std::chrono::seconds duration) {
    Program registering(churn_registrations);
    Program connecting(churn_connections);
    std::size_t peak = 0;
    const auto end = std::chrono::steady_clock::now() + duration;
    while (std::chrono::steady_clock::now() < end) {
        std::this_thread::sleep_for(1s);
        peak = std::max({peak, Footprint(left).kibibytes, Footprint(right).kibibytes});
    }
    EXPECT_TRUE(registering.advances() && connecting.advances());
    EXPECT_TRUE(registering.ends_well());
    EXPECT_TRUE(connecting.ends_well());
    std::cout << registering.progress().steps << " rounds of registration, "
              << connecting.progress().steps << " connections, "
              << registering.progress().verified_bytes + connecting.progress().verified_bytes
              << " bytes verified, at most " << peak << " KiB" << std::endl;
    EXPECT_TRUE(eventually([&] { return left.clients() + right.clients() == 0; }));
    return peak;
}

TEST(Soak, EveryByteIsRightAndMemoryStaysFlat) {
    const LinkProcess left = plug("left", left_address);
    const LinkProcess right = plug("right", right_address);
    spoil(left);
    spoil(right);
    const std::chrono::seconds period(brief_or_full(1, 120));
    const std::size_t first_peak = soak(left, right, period);
    const Footprint left_before(left);
    const Footprint right_before(right);
    const std::size_t peak = soak(left, right, period * brief_or_full(2, 9));

    // A brief first period has not yet touched all of the cable.
    if (wants_slow_tests() && !is_sanitized) {
        EXPECT_LT(peak, first_peak + 2048);
        EXPECT_TRUE(comes_back(left, left_before));
        EXPECT_TRUE(comes_back(right, right_before));
    }
    EXPECT_GT(left.counter("retransmitted_packets") + right.counter("retransmitted_packets"), 0U);
    std::cout << left.counter("retransmitted_packets") + right.counter("retransmitted_packets")
              << " packets were sent again\n";
}

}  // namespace
}  // namespace uroce::test
