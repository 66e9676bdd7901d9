// The model alone: given these frames, at this time, expect those.
#include "sim/switch/switch.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/sim/fabric/cluster.hpp"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
using sim::Bytes;
using wire::Pause;

struct Shape {
    std::uint8_t dscp = 26;
    std::uint8_t ecn = wire::ecn::capable;
    std::size_t bytes = 1000;
    bool ipv6 = false;
    std::optional<std::uint8_t> vlan_priority{};
};

MacAddress mac_of(unsigned host) {
    return {2, 0, 0, 0, 0, static_cast<std::uint8_t>(host)};
}

Bytes frame_of(unsigned from, const MacAddress& to, const Shape& shape) {
    Bytes frame(shape.bytes);
    std::byte* ip = wire::write_ethernet(
        frame.data(), to, mac_of(from), shape.ipv6 ? wire::ether_type_ipv6 : wire::ether_type_ipv4);
    const unsigned traffic_class = shape.dscp << 2 | shape.ecn;
    wire::store_be(ip, static_cast<std::uint16_t>(shape.ipv6 ? 0x600f | traffic_class << 4
                                                             : 0x4500 | traffic_class));
    if (!shape.ipv6) wire::store(ip + 10, wire::finish_checksum(wire::sum_words(ip, 20)));
    if (shape.vlan_priority) wire::insert_vlan_tag(frame.data(), 60, 7, *shape.vlan_priority);
    return frame;
}

wire::EthernetFrame parsed(const Bytes& frame) {
    return wire::EthernetFrame::parse(frame).value();
}

bool is_marked(const Bytes& frame) {
    return (sim::traffic_class_of(parsed(frame)).value() & 3) == 3;
}

// Three ports, with host n on port n.
struct Bench {
    explicit Bench(std::string_view keys = "") : model(with_ports(switch_from(keys)), 1) {
        for (unsigned port = 0; port < 3; ++port) model.learn(mac_of(port), port);
    }

    static sim::SwitchSettings with_ports(sim::SwitchSettings settings) {
        settings.ports.resize(3, settings.defaults);
        return settings;
    }

    void send(unsigned from, unsigned to, unsigned count = 1, const Shape& shape = {}) {
        while (count-- != 0) model.handle_frame(from, frame_of(from, mac_of(to), shape), now);
    }
    void pause(unsigned port, const Pause& pause) {
        Bytes frame(wire::least_frame_bytes);
        wire::write_pause(frame.data(), mac_of(port), pause);
        model.handle_frame(port, frame, now);
    }
    std::vector<Bytes> take(unsigned port, std::size_t most = SIZE_MAX) {
        std::vector<Bytes> frames;
        while (frames.size() < most && model.wants_to_transmit(port)) {
            frames.push_back(model.poll_frame(port, now));
        }
        return frames;
    }
    // The quanta for priority 3 of the pause that is due, or -1.
    int pause_sent(unsigned port) {
        const std::vector<Bytes> frames = take(port, 1);
        return frames.empty() ? -1 : wire::parse_pause(parsed(frames[0])).value().quanta[3];
    }
    void wait(Time duration) {
        const Time end = now + duration;
        while (model.next_deadline() <= end) model.handle_timeouts(now = model.next_deadline());
        now = end;
    }
    void storm(unsigned port, Time duration) {
        for (const Time end = now + duration; now < end; wait(100us))
            pause(port, Pause::of(8, 0xffff));
    }
    const sim::PriorityCounters& counters(unsigned port, unsigned priority = 3) const {
        return model.counters(port).priorities[priority];
    }

    sim::Switch model;
    Time now{};
};

TEST(Forwarding, FloodsUntilItLearnsAndForgetsAPortThatGoesDown) {
    Bench bench;
    const auto copies_for_9 = [&] {
        bench.send(0, 9);
        return std::array{bench.take(0).size(), bench.take(1).size(), bench.take(2).size()};
    };
    using Copies = std::array<std::size_t, 3>;
    EXPECT_EQ(copies_for_9(), (Copies{0, 1, 1}));
    bench.model.handle_frame(2, frame_of(9, mac_of(2), {}), {});
    EXPECT_EQ(copies_for_9(), (Copies{0, 0, 1}));
    bench.send(0, 9, 5);
    bench.model.set_up(2, false, {});
    EXPECT_EQ(bench.counters(2).drop_port_down, 5U);
    EXPECT_EQ(copies_for_9(), (Copies{0, 1, 0}));
}

TEST(Forwarding, CountsWhatItCannotPassOn) {
    Bench bench("port = [{}, {mtu = 1500}]");
    bench.send(0, 1, 1, {.bytes = 1514});
    bench.send(0, 1, 1, {.bytes = 1515});
    bench.send(1, 0, 1, {.bytes = 1515});
    bench.model.handle_frame(0, Bytes(5), {});
    bench.model.handle_frame(0, frame_of(0, {1, 0x80, 0xc2, 0, 0, 0x0e}, {}), {});
    EXPECT_EQ(bench.take(1).size(), 1U);
    EXPECT_EQ(bench.counters(1).drop_mtu, 2U);
    EXPECT_EQ(bench.model.counters(0).rx_malformed, 1U);
    EXPECT_EQ(bench.model.counters(0).rx_filtered, 1U);
}

TEST(Priorities, ComeFromTheTrustedFieldBeforeAnyRewrite) {
    Bench bench("dscp-priority = {26 = 5}\ndscp-rewrite = {26 = 1}\nport = [{}, {trust = 'pcp'}]");
    bench.send(0, 2, 1, {.vlan_priority = 2});
    bench.send(1, 2, 2, {.vlan_priority = 2});
    bench.send(1, 2, 3);
    EXPECT_EQ(bench.model.queue_bytes(2, 5), 1000U);
    EXPECT_EQ(bench.model.queue_bytes(2, 2), 2000U);
    EXPECT_EQ(bench.model.queue_bytes(2, 0), 3000U);
    for (const Bytes& frame : bench.take(2))
        EXPECT_EQ(sim::traffic_class_of(parsed(frame)), 1 << 2 | 2);
}

TEST(Priorities, StrictGoesFirstAndTheRestShareBytesByWeight) {
    Bench bench("queues.weights = {3 = 3}");
    bench.send(0, 2, 2000);
    bench.send(1, 2, 500, {.dscp = 0, .bytes = 4000});
    bench.send(1, 2, 5, {.dscp = 48});
    bench.take(2, 5);
    EXPECT_EQ(bench.counters(2, 6).tx_frames, 5U);
    bench.take(2, 1300);
    EXPECT_NEAR(static_cast<double>(bench.counters(2, 3).tx_frames), 1200, 12);
}

TEST(Buffer, ALossyQueueStopsAtItsShareOrItsLimit) {
    for (const auto& [keys, kept] :
         {std::pair("buffer = '100 KB'", 50U), std::pair("queues.lossy-limit = '7 KB'", 7U)}) {
        Bench bench(keys);
        bench.send(0, 1, 100, {.dscp = 0});
        EXPECT_EQ(bench.pause_sent(0), -1);
        EXPECT_EQ(bench.take(1).size(), kept);
        EXPECT_EQ(bench.counters(1, 0).drop_queue, 100 - kept);
    }
}

TEST(Pfc, PausesAtXoffFillsTheHeadroomRenewsAndResumesAtXon) {
    Bench bench("pfc = {xoff = '10 KB', xon = '4 KB', headroom = '3 KB'}");
    bench.send(0, 1, 10);
    EXPECT_EQ(bench.pause_sent(0), -1);
    bench.send(0, 1, 4);
    EXPECT_EQ(bench.pause_sent(0), 0xffff);
    EXPECT_EQ(bench.counters(0).drop_headroom, 1U);
    bench.wait(167us);
    EXPECT_EQ(bench.pause_sent(0), -1);
    bench.wait(1us);
    EXPECT_EQ(bench.pause_sent(0), 0xffff);
    bench.take(1, 8);
    EXPECT_EQ(bench.pause_sent(0), -1);
    bench.take(1, 1);
    EXPECT_EQ(bench.pause_sent(0), 0);
    bench.wait(1s);
    EXPECT_EQ(bench.pause_sent(0), -1);
}

TEST(Pfc, ADynamicThresholdFallsAsOthersFillTheBuffer) {
    Bench bench("buffer = '100 KB'\npfc.alpha = 1");
    const auto frames_until_pause = [&](unsigned port) {
        unsigned count = 0;
        for (; bench.pause_sent(port) == -1 && count < 100; ++count) bench.send(port, 2);
        return count;
    };
    EXPECT_EQ(frames_until_pause(0), 51U);
    EXPECT_EQ(frames_until_pause(1), 26U);
    EXPECT_EQ(bench.take(2).size(), 77U);
    EXPECT_EQ(bench.pause_sent(0) + bench.pause_sent(1), 0);
    EXPECT_EQ(bench.model.free_bytes(), 100'000U);
}

TEST(Pfc, APauseStopsOnlyLosslessPrioritiesAndForItsTime) {
    Bench bench;
    bench.pause(1, Pause::of(all_priorities, 1000));
    bench.send(0, 1, 2);
    bench.send(0, 1, 1, {.dscp = 0});
    EXPECT_EQ(bench.take(1).size(), 1U);
    bench.wait(5119ns);
    EXPECT_TRUE(bench.take(1).empty());
    bench.wait(1ns);
    EXPECT_EQ(bench.take(1, 1).size(), 1U);
    EXPECT_EQ(bench.counters(1).rx_pause_ns, 5120U);
    bench.pause(1, Pause::of(8, 1000));
    bench.pause(1, Pause::of(8, 0));
    EXPECT_EQ(bench.take(1).size(), 1U);
    EXPECT_TRUE(bench.take(0).empty());
}

TEST(Pfc, EachHalfCanBeOff) {
    Bench bench("pfc = {send = false, obey = false, xoff = 1}");
    bench.pause(1, Pause::of(8, 1000));
    bench.send(0, 1, 2);
    EXPECT_EQ(bench.pause_sent(0), -1);
    EXPECT_EQ(bench.take(1).size(), 2U);
}

TEST(GlobalPause, IsIgnoredObeyedOrSentToo) {
    for (const std::string mode : {"off", "obey", "on"}) {
        Bench bench("pfc = {xoff = '5 KB', global = '" + mode + "'}");
        bench.pause(1, Pause::of_whole_port(1000));
        bench.send(0, 1, 6, {.dscp = 8});
        EXPECT_EQ(bench.pause_sent(0), mode == "on" ? 0xffff : -1);
        EXPECT_EQ(bench.model.counters(0).tx_global_pause, mode == "on" ? 1U : 0U);
        EXPECT_EQ(bench.take(1).size(), mode == "off" ? 6U : 0U);
    }
}

TEST(Ecn, MarksFollowTheCurveAtEitherEndOfTheQueue) {
    for (const std::string at : {"enqueue", "dequeue"}) {
        Bench bench("ecn = {kmin = '4 KB', kmax = '12 KB', pmax = '40%', mark-at = '" + at + "'}");
        constexpr int rounds = 2000, depths = 16;
        std::array<double, depths> marked{};
        for (int round = 0; round < rounds; ++round) {
            bench.send(0, 1, depths);
            const std::vector<Bytes> frames = bench.take(1);
            for (int i = 0; i < depths; ++i) {
                marked[at == "enqueue" ? i : depths - 1 - i] += is_marked(frames[i]) ? 1 : 0;
            }
        }
        for (int kb = 0; kb < depths; ++kb) {
            const double expected = kb > 12 ? 1 : std::max(kb - 4, 0) * 0.05;
            EXPECT_NEAR(marked[kb] / rounds, expected,
                        4 * std::sqrt(expected * (1 - expected) / rounds))
                << kb;
        }
    }
}

TEST(Ecn, MarksOnlyCapablePacketsOfItsPrioritiesAndOnlyThatField) {
    Bench bench("ecn = {kmin = 0, kmax = 0, mark-at = 'enqueue'}");
    for (const Shape& shape : {Shape{}, Shape{.ecn = 1}, Shape{.ipv6 = true},
                               Shape{.vlan_priority = 1}, Shape{.ecn = 0}, Shape{.dscp = 0}}) {
        bench.send(0, 1, 2, shape);
        Shape expected = shape;
        if (shape.ecn != 0 && shape.dscp != 0) expected.ecn = 3;
        EXPECT_EQ(bench.take(1).at(1), frame_of(0, mac_of(1), expected));
    }
}

constexpr std::string_view watchdog =
    "[watchdog]\ndetect = '2 ms'\npoll = '1 ms'\nrestore = '3 ms'\n";

TEST(Watchdog, DropsDuringALongStormAndRecovers) {
    Bench bench(watchdog);
    bench.send(0, 1, 4);
    bench.storm(1, 3ms);
    EXPECT_EQ(bench.counters(1).drop_watchdog, 4U);
    bench.storm(1, 10ms);
    bench.wait(2ms);
    bench.send(0, 1);
    EXPECT_EQ(bench.counters(1).drop_watchdog, 5U);
    bench.wait(2ms);
    bench.send(0, 1);
    EXPECT_EQ(bench.take(1).size(), 1U);
    EXPECT_EQ(bench.counters(1).watchdog_storms, 1U);
    EXPECT_EQ(bench.counters(1).watchdog_restores, 1U);
    EXPECT_EQ(bench.model.next_deadline(), never);
}

TEST(Watchdog, LeavesShortStormsAloneAndMayForwardInstead) {
    Bench bench(std::string(watchdog) + "action = 'forward'");
    bench.send(0, 1, 4);
    for (int storm = 0; storm < 5; ++storm) {
        bench.storm(1, 1500us);
        bench.pause(1, Pause::of(8, 0));
    }
    EXPECT_EQ(bench.counters(1).watchdog_storms, 0U);
    bench.storm(1, 4ms);
    EXPECT_EQ(bench.take(1).size(), 4U);
}

}  // namespace
}  // namespace uroce::test
