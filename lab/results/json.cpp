// The files that programs read. Only this one includes the JSON library, which is slow to compile.
#include <nlohmann/json.hpp>

#include "lab/results/run.hpp"
#include "toml_file/value.hpp"

namespace uroce::tester {
namespace {

using Json = nlohmann::json;

constexpr int results_format = 1;
constexpr int calibration_format = 1;

std::string dumped(const Json& json, int indent = 1) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const FlowResult& flow) {
    const auto& [name, sender, receiver] = flow;
    return {{"name", name},
            {"frames_sent", sender.sent},
            {"frames_received", receiver.received},
            {"wire_bytes_sent", sender.sent_bytes},
            {"wire_bytes_received", receiver.received_bytes},
            {"retransmitted", sender.retransmitted},
            {"marked", receiver.marked},
            {"cnps_sent", receiver.cnps_sent},
            {"cnps_received", sender.cnps_received},
            {"acks", sender.acks},
            {"naks", sender.naks},
            {"messages", sender.messages},
            {"failed_messages", sender.failed_messages}};
}

Json json_of(const Figure& figure) {
    Json json{{"name", figure.name}, {"value", figure.value}, {"unit", figure.unit}};
    if (figure.low != figure.high) json["interval"] = {figure.low, figure.high};
    return json;
}

Json json_of(const report::Chart& chart) {
    Json json{{"title", chart.title},
              {"x", chart.x.title},
              {"y", chart.y.title},
              {"series", Json::array()}};
    for (const report::Series& series : chart.series) {
        Json one{{"name", series.name}, {"x", Json::array()}, {"y", Json::array()}};
        for (const report::Point& point : series.points) {
            one["x"].push_back(point.x);
            one["y"].push_back(point.y);
        }
        json["series"].push_back(std::move(one));
    }
    return json;
}

Json json_of(const CommandRecord& command) {
    return {{"purpose", command.purpose},
            {"command", command.words},
            {"failure", command.failure.empty() ? Json() : Json(command.failure)},
            {"output", command.output}};
}

Json json_of(const Result& result);
Json json_of(const PhaseRecord& phase);

template <typename T>
Json list_of(const std::vector<T>& items) {
    Json list = Json::array();
    for (const T& item : items) list.push_back(json_of(item));
    return list;
}

Json json_of(const Result& result) {
    return {{"name", result.name},
            {"procedure", result.procedure},
            {"verdict", name_of(result.verdict)},
            {"reason", result.reason},
            {"attempts", result.attempts},
            {"seconds", result.seconds},
            {"figures", list_of(result.figures)},
            {"flows", list_of(result.flows)},
            {"plots", list_of(result.charts)}};
}

Json json_of(const PhaseRecord& phase) {
    return {{"name", phase.name},
            {"tests", list_of(phase.results)},
            {"commands", list_of(phase.commands)}};
}

Json json_of(const Ability& ability) {
    return {{"sends_bits_per_second", ability.sends_bits_per_second},
            {"receives_bits_per_second", ability.receives_bits_per_second},
            {"sends_pauses", ability.sends_pauses},
            {"sees_pauses", ability.sees_pauses},
            {"reaction_quanta", ability.reaction_quanta}};
}

// A measurement holds only while all of this stays the same.
Json identity_of(const Plan& plan, unsigned index) {
    const PlannedPort& port = plan.ports[index];
    // A cable's path depends on where the plan is read from.
    return {{"name", port.name},
            {"device", port.is_hardware() ? port.description() : "cable"},
            {"rank", port.rank},
            {"link_bits_per_second", plan.setup.link_bits_per_second},
            {"path_mtu", plan.setup.payload_bytes}};
}

std::optional<unsigned> port_with(const Plan& plan, const Json& identity) {
    for (unsigned index = 0; index < plan.ports.size(); ++index) {
        if (identity_of(plan, index) == identity) return index;
    }
    return std::nullopt;
}

}  // namespace

std::string as_utf8(const std::string& bytes) {
    return Json::parse(dumped(bytes)).get<std::string>();
}

std::string to_json(const Run& run) {
    const Plan& plan = run.plan;
    Json ports = Json::array();
    for (std::size_t i = 0; i < plan.ports.size(); ++i) {
        const std::optional<Ability>& ability = plan.setup.ports[i].ability;
        ports.push_back({{"name", plan.ports[i].name},
                         {"device", plan.ports[i].description()},
                         {"address", to_string(plan.ports[i].address)},
                         {"rank", plan.ports[i].rank},
                         {"ability", ability ? json_of(*ability) : Json()}});
    }
    return dumped({{"format_version", results_format},
                   {"uroce_version", UROCE_VERSION},
                   {"name", plan.name},
                   {"plan", plan.path},
                   {"started", run.started},
                   {"testbed", run.testbed()},
                   {"seed", plan.is_virtual() ? Json(plan.seed) : Json()},
                   {"link_bits_per_second", plan.setup.link_bits_per_second},
                   {"verdict", name_of(run.verdict())},
                   {"ports", ports},
                   {"phases", list_of(run.phases)}}) +
           '\n';
}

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
    return dumped({{"format_version", calibration_format}, {"measurements", list}}) + '\n';
}

std::vector<Measurement> calibration_from_json(const Plan& plan, const std::string& text) {
    const auto refusal = [&](const std::string& what) {
        return toml_file::Mistake(plan.calibration_origin + ": " + plan.calibration_path + what +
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
