#include "lab/results/calibration_file.hpp"

#include <nlohmann/json.hpp>

#include "common/os/errors.hpp"

namespace uroce::tester {
namespace {

using Json = nlohmann::json;

constexpr int calibration_format = 1;

// A measurement holds only while all of this stays the same.
Json identity_of(const Plan& plan, unsigned index) {
    const PlannedPort& port = plan.ports[index];
    // A cable's path depends on where the plan is read from.
    return {{"name", port.name},
            {"device", port.is_hardware() ? port.description() : "cable"},
            {"rank", port.rank},
            {"link_bits_per_second", plan.setup.rate(index)},
            {"path_mtu", plan.setup.payload_bytes}};
}

std::optional<unsigned> port_with(const Plan& plan, const Json& identity) {
    for (unsigned index = 0; index < plan.ports.size(); ++index) {
        if (identity_of(plan, index) == identity) return index;
    }
    return std::nullopt;
}

}  // namespace

std::string calibration_to_json(const Plan& plan, const std::vector<Measurement>& measurements) {
    Json list = Json::array();
    for (const Measurement& measured : measurements) {
        list.push_back({{"from", identity_of(plan, measured.from)},
                        {"to", identity_of(plan, measured.to)},
                        {"loss_free_bits_per_second", measured.loss_free_bits_per_second},
                        {"pauses_arrive", measured.pauses_arrive},
                        {"reaction_quanta", measured.reaction_quanta},
                        {"reaction_ns", measured.reaction_time.count()},
                        {"storm_jitter_ns", measured.storm_jitter.count()}});
    }
    return Json{{"format_version", calibration_format}, {"measurements", list}}.dump(
               1, ' ', false, Json::error_handler_t::replace) +
           '\n';
}

std::vector<Measurement> calibration_from_json(const Plan& plan, const std::string& text) {
    const auto refusal = [&](const std::string& what) {
        return Mistake(plan.calibration_origin + ": " + plan.calibration_path + what +
                       "; remove it, and run `uroce lab calibrate`");
    };
    std::vector<Measurement> measurements;
    try {
        const Json file = Json::parse(text);
        if (file.at("format_version") != calibration_format)
            throw refusal(" is of another version of uroce");
        for (const Json& entry : file.at("measurements")) {
            const std::optional<unsigned> from = port_with(plan, entry.at("from"));
            const std::optional<unsigned> to = port_with(plan, entry.at("to"));
            if (!from || !to) continue;
            measurements.push_back({*from, *to, entry.at("loss_free_bits_per_second").get<double>(),
                                    entry.at("pauses_arrive").get<bool>(),
                                    entry.at("reaction_quanta").get<std::uint32_t>(),
                                    Time(entry.at("reaction_ns").get<Time::rep>()),
                                    Time(entry.at("storm_jitter_ns").get<Time::rep>())});
        }
    } catch (const Json::exception&) {
        throw refusal(" is not a calibration file");
    }
    return measurements;
}

}  // namespace uroce::tester
