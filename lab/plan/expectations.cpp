// The [expect] tables of a plan, a phase and a port.
#include <fmt/core.h>

#include "common/toml_file/units.hpp"
#include "lab/plan/sections.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t most_buffer_bytes = 4ULL << 30;
// Beyond this, a round of the ECN curve has more frames than a port records.
constexpr std::uint64_t most_kmax_bytes = 8 << 20;

// As in { 0 = "20%", 3 = "80%", 6 = "strict" }.
std::map<unsigned, QueueShare> read_shares(const Value& table) {
    table.allow_only({"0", "1", "2", "3", "4", "5", "6", "7"});
    std::map<unsigned, QueueShare> shares;
    double sum = 0;
    for (const Value& entry : table.entries()) {
        const bool is_word =
            entry.kind() == Value::Kind::text && !toml_file::parse_fraction(entry.text());
        if (is_word && entry.text() != "strict") {
            entry.refuse(fmt::format(R"(the share of priority {} is "strict", or such as "50%")",
                                     entry.key()));
        }
        const QueueShare share{is_word, is_word ? 0 : entry.fraction()};
        if (!share.strict && share.share == 0) entry.refuse("a share cannot be 0");
        shares[static_cast<unsigned>(std::stoi(entry.key()))] = share;
        sum += share.share;
    }
    if (shares.size() == 1)
        table.refuse(
            "a share is measured against another, so give those of two priorities or more");
    if (sum > 1.011) table.refuse(fmt::format("the shares add up to {:.3g}%", 100 * sum));
    return shares;
}

}  // namespace

void read_expectations(const Value& table, Expectations& expected) {
    table.allow_only({"headroom-quanta", "buffer", "cell", "ecn", "watchdog", "shares"});
    if (const Value* v = table.find("shares")) expected.shares = read_shares(*v);
    if (const Value* v = table.find("headroom-quanta")) {
        expected.headroom_quanta = static_cast<std::uint32_t>(v->integer(0, 1 << 20));
    }
    if (const Value* v = table.find("buffer"))
        expected.buffer_bytes = v->bytes(64 << 10, most_buffer_bytes);
    if (const Value* v = table.find("cell"))
        expected.cell_bytes = static_cast<std::uint32_t>(v->bytes(1, 4096));
    if (const Value* ecn = table.find("ecn")) {
        ecn->allow_only({"kmin", "kmax", "pmax"});
        const std::uint64_t kmin = ecn->at("kmin").bytes(0, most_kmax_bytes);
        const std::uint64_t kmax = ecn->at("kmax").bytes(1000, most_kmax_bytes);
        if (kmin > kmax) {
            ecn->at("kmin").refuse(fmt::format("kmin ({}) is above kmax ({})",
                                               toml_file::format_bytes(kmin),
                                               toml_file::format_bytes(kmax)));
        }
        expected.ecn = {static_cast<double>(kmin), static_cast<double>(kmax),
                        ecn->at("pmax").fraction()};
        if (expected.ecn->pmax == 0)
            ecn->at("pmax").refuse("pmax cannot be 0; for a step, make kmin equal kmax");
    }
    if (const Value* watchdog = table.find("watchdog")) {
        watchdog->allow_only({"detect", "poll", "restore"});
        expected.watchdog = {watchdog->at("detect").time(1ms, 1min),
                             watchdog->at("poll").time(1us, 1min),
                             watchdog->at("restore").time(1us, 10min)};
    }
}

}  // namespace uroce::tester
