#include "tests/simulation/simulation.hpp"

#include <gtest/gtest.h>

#include <charconv>

namespace uroce::test {
namespace {

struct Seeds {
    std::uint64_t first;
    std::uint64_t last;
};

// $UROCE_SEEDS is one seed, or FIRST-LAST.
Seeds chosen_seeds(std::uint64_t usual_count) {
    const char* text = std::getenv("UROCE_SEEDS");
    if (text == nullptr) return {1, usual_count};
    const char* end = text + std::strlen(text);
    Seeds seeds{};
    auto parsed = std::from_chars(text, end, seeds.first);
    seeds.last = seeds.first;
    if (parsed.ec == std::errc{} && *parsed.ptr == '-') {
        parsed = std::from_chars(parsed.ptr + 1, end, seeds.last);
    }
    if (parsed.ec != std::errc{} || parsed.ptr != end || seeds.last < seeds.first) {
        throw std::invalid_argument("UROCE_SEEDS must be one seed, or a range such as 1-1000");
    }
    return seeds;
}

// Stops at the first failure. Returns the sums of the counters.
std::map<std::string, std::uint64_t> run_seeds(std::uint64_t usual_count,
                                               const std::optional<sim::Impairments>& impairments) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const auto [first, last] = chosen_seeds(usual_count);
    std::map<std::string, std::uint64_t> sums;
    for (std::uint64_t seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
        const Outcome outcome = simulate(seed, impairments);
        for (const auto& [name, count] : outcome.counters) sums[name] += count;
        if (outcome.failure.empty()) continue;
        ADD_FAILURE() << outcome.failure << ", at " << outcome.duration.count()
                      << " ns. Replay it with:\n  UROCE_SEEDS=" << seed
                      << " build/bin/simulation_test --gtest_filter=" << test.test_suite_name()
                      << '.' << test.name();
    }
    return sums;
}

bool seeds_are_usual() {
    return std::getenv("UROCE_SEEDS") == nullptr && !testing::Test::HasFailure();
}

TEST(Simulation, RandomSeeds) {
    auto sums = run_seeds(500, std::nullopt);
    std::cout << sums["rx_roce_packets"] << " packets, " << sums["retransmitted_packets"]
              << " sent again\n";
    if (!seeds_are_usual()) return;
    for (const char* name : {"bytes_mapped",
                             "bytes_copied",
                             "rx_write_requests",
                             "rx_read_requests",
                             "rx_atomic_requests",
                             "rx_icrc_encapsulated",
                             "duplicate_request",
                             "packet_seq_err",
                             "implied_nak_seq_err",
                             "local_ack_timeout_err",
                             "rnr_nak_retry_err",
                             "rp_cnp_handled",
                             "rx_prio0_pause",
                             "roce_adp_retrans",
                             "qp_failures",
                             "req_cqe_flush_error",
                             "resp_cqe_flush_error",
                             "rx_no_qp",
                             "selective_held_packets",
                             "selective_hold_overflows",
                             "selective_queries"}) {
        EXPECT_GT(sums[name], 100U) << "the seeds hardly reach " << name;
    }
    for (const char* name : {"req_remote_access_errors", "req_remote_invalid_request",
                             "req_transport_retries_exceeded", "resp_local_length_error"}) {
        EXPECT_GT(sums[name], 20U) << "the seeds hardly reach " << name;
    }
}

TEST(Simulation, ASeedReplaysExactly) {
    const Outcome first = simulate(7);
    const Outcome again = simulate(7);
    EXPECT_EQ(first.duration, again.duration);
    EXPECT_EQ(first.counters, again.counters);
    EXPECT_NE(first.counters, simulate(8).counters);
}

struct Kind {
    const char* name;
    double sim::Impairments::*fraction;
    const char* witness;  // a counter that shows that it happened
};

using OneImpairment = testing::TestWithParam<std::tuple<Kind, int>>;

TEST_P(OneImpairment, MixedTrafficArrivesOnceAndInOrder) {
    const auto& [kind, percent] = GetParam();
    sim::Impairments impairments;
    impairments.*kind.fraction = percent / 100.0;
    auto sums = run_seeds(25, impairments);
    EXPECT_TRUE(!seeds_are_usual() || sums[kind.witness] > 0) << kind.witness;
}

INSTANTIATE_TEST_SUITE_P(
    Simulation, OneImpairment,
    testing::Combine(
        testing::Values(Kind{"drop", &sim::Impairments::drop, "local_ack_timeout_err"},
                        Kind{"duplicate", &sim::Impairments::duplicate, "duplicate_request"},
                        Kind{"reorder", &sim::Impairments::reorder, "packet_seq_err"},
                        Kind{"straggle", &sim::Impairments::straggle, "duplicate_request"},
                        Kind{"corrupt", &sim::Impairments::corrupt, "rx_icrc_encapsulated"}),
        testing::Values(1, 10)),
    [](const auto& one) {
        return std::string(std::get<0>(one.param).name) + '_' +
               std::to_string(std::get<1>(one.param)) + "_percent";
    });

}  // namespace
}  // namespace uroce::test
