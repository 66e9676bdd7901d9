// The results file, which programs read, and which later runs of the plan add to.
#include <nlohmann/json.hpp>

#include "lab/results/run.hpp"

namespace uroce::tester {
namespace {

using Json = nlohmann::json;

constexpr int results_format = 1;

// The members of each record, for both writing and reading. An optional one may be missing.
// clang-format off
void members(auto& file, Figure& figure) {
    file("name", figure.name)("value", figure.value)("unit", figure.unit);
    file.optional("planned", figure.planned);
    std::vector<double> interval(figure.low != figure.high ? 2 : 0, figure.low);
    if (!interval.empty()) interval.back() = figure.high;
    file.optional("interval", interval);
    if (interval.size() == 2) std::tie(figure.low, figure.high) = std::pair(interval[0], interval[1]);
}

void members(auto& file, FlowResult& flow) {
    auto& [name, sender, receiver] = flow;
    file("name", name)
        ("frames_sent", sender.sent)("frames_received", receiver.received)
        ("wire_bytes_sent", sender.sent_bytes)("wire_bytes_received", receiver.received_bytes)
        ("retransmitted", sender.retransmitted)("marked", receiver.marked)
        ("cnps_sent", receiver.cnps_sent)("cnps_received", sender.cnps_received)
        ("acks", sender.acks)("naks", sender.naks)
        ("messages", sender.messages)("failed_messages", sender.failed_messages);
}

void members(auto& file, report::Series& series) {
    file("name", series.name);
    file.newer("colour", series.colour).newer("dashes", series.dashes).newer("marked", series.marked);
    using report::Point;
    for (const auto& [name, member] : {std::pair("x", &Point::x), {"y", &Point::y},
                                       {"low", &Point::low}, {"high", &Point::high}}) {
        std::vector<double> column(series.points.size());
        std::ranges::transform(series.points, column.begin(), member);
        const bool is_whisker = member == &Point::low || member == &Point::high;
        if (is_whisker && std::ranges::count(column, 0) == std::ssize(column)) column.clear();
        is_whisker ? file.optional(name, column) : file(name, column);
        series.points.resize(std::max(series.points.size(), column.size()));
        for (std::size_t i = 0; i < column.size(); ++i) series.points[i].*member = column[i];
    }
}

void members(auto& file, report::Chart& chart) {
    file("title", chart.title)("x", chart.x.title)("y", chart.y.title)("series", chart.series);
}

void members(auto& file, TurnResult& turn) {
    file("senders", turn.senders)("receiver", turn.receiver)
        ("dscp", turn.lossless.dscp)("priority", turn.lossless.priority)
        ("verdict", turn.verdict)("reason", turn.reason)("figures", turn.figures);
}

void members(auto& file, PortFault& fault) {
    file("port", fault.port)("what", fault.what)
        ("planned", fault.planned)("measured", fault.measured);
}

void members(auto& file, PortVerdicts& port) {
    file("port", port.port)("ingress", port.ingress)("egress", port.egress);
}

void members(auto& file, Result& result) {
    file("name", result.name)("procedure", result.procedure)
        ("verdict", result.verdict)("reason", result.reason)
        ("attempts", result.attempts)("seconds", result.seconds)
        ("figures", result.figures)("flows", result.flows)("plots", result.charts);
    file.newer("turns", result.turns).newer("faults", result.faults)
        .newer("ports", result.ports).newer("gaps", result.gaps);
}

void members(auto& file, CommandRecord& command) {
    std::optional<std::string> failure;
    if (!command.failure.empty()) failure = command.failure;
    file("purpose", command.purpose)("command", command.words)
        ("failure", failure)("output", command.output);
    command.failure = failure.value_or("");
}

void members(auto& file, PhaseRecord& phase) {
    file("name", phase.name)("tests", phase.results)("commands", phase.commands);
    file.newer("fingerprint", phase.fingerprint).newer("started", phase.started)
        .newer("seed", phase.seed);
}

void members(auto& file, Ability& ability) {
    file("sends_bits_per_second", ability.sends_bits_per_second)
        ("receives_bits_per_second", ability.receives_bits_per_second)
        ("sends_pauses", ability.sends_pauses)("sees_pauses", ability.sees_pauses)
        ("reaction_quanta", ability.reaction_quanta);
}
// clang-format on

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

struct Writer {
    Json json = Json::object();

    Writer& operator()(const char* name, auto& value) {
        json[name] = of(value);
        return *this;
    }
    // It is left out if it is empty.
    Writer& optional(const char* name, auto& value) {
        return value.empty() ? *this : (*this)(name, value);
    }
    // Stored files of this format may lack it.
    Writer& newer(const char* name, auto& value) { return (*this)(name, value); }

    static Json of(Verdict& verdict) { return name_of(verdict); }
    template <typename T>
    static Json of(std::optional<T>& value) {
        return value ? of(*value) : Json();
    }
    template <typename T>
    static Json of(std::vector<T>& items) {
        Json list = Json::array();
        for (T& item : items) list.push_back(of(item));
        return list;
    }
    template <typename T>
    static Json of(T& value) {
        if constexpr (Plain<T>) {
            return value;
        } else {
            Writer writer;
            members(writer, value);
            return std::move(writer.json);
        }
    }
};

// Throws for what is missing, or of another kind.
struct Reader {
    const Json& json;

    Reader& operator()(const char* name, auto& value) {
        take(json.at(name), value);
        return *this;
    }
    Reader& optional(const char* name, auto& value) {
        return json.contains(name) ? (*this)(name, value) : *this;
    }
    Reader& newer(const char* name, auto& value) { return optional(name, value); }

    static void take(const Json& json, Verdict& verdict) {
        for (const Verdict known : {Verdict::pass, Verdict::inconclusive, Verdict::fail}) {
            verdict = known;
            if (json == name_of(known)) return;
        }
        throw std::invalid_argument("no verdict");
    }
    // JSON has only null for a number that is not finite.
    static void take(const Json& json, double& value) {
        value = json.is_null() ? NAN : json.get<double>();
    }
    template <typename T>
    static void take(const Json& json, std::optional<T>& value) {
        value.reset();
        if (!json.is_null()) take(json, value.emplace());
    }
    template <typename T>
    static void take(const Json& json, std::vector<T>& items) {
        items.clear();
        for (const Json& item : json.get_ref<const Json::array_t&>())
            take(item, items.emplace_back());
    }
    template <typename T>
    static void take(const Json& json, T& value) {
        if constexpr (Plain<T>) {
            json.get_to(value);
        } else {
            Reader reader{json};
            members(reader, value);
        }
    }
};

std::string dumped(const Json& json) {
    return json.dump(1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string as_utf8(const std::string& bytes) {
    return Json::parse(dumped(bytes)).get<std::string>();
}

std::string to_json(const Run& run) {
    const Plan& plan = run.plan;
    Json ports = Json::array();
    for (unsigned i = 0; i < plan.ports.size(); ++i) {
        std::optional<Ability> ability = plan.setup.ports[i].ability;
        ports.push_back({{"name", plan.ports[i].name},
                         {"device", plan.ports[i].description()},
                         {"address", to_string(plan.ports[i].address)},
                         {"rank", plan.ports[i].rank},
                         {"link_bits_per_second", plan.setup.rate(i)},
                         {"ability", Writer::of(ability)}});
    }
    std::vector<PhaseRecord> phases = run.phases;
    return dumped({{"format_version", results_format},
                   {"uroce_version", UROCE_VERSION},
                   {"name", plan.name},
                   {"plan", plan.path},
                   {"started", run.started},
                   {"testbed", testbed_of(plan)},
                   {"seed", plan.is_virtual() ? Json(plan.seed) : Json()},
                   {"link_bits_per_second", plan.bits_per_second},
                   {"verdict", name_of(run.verdict())},
                   {"headline", run.headline()},
                   {"phases_to_run", run.phases_to_run()},
                   {"not_covered", not_covered(run)},
                   {"ports", ports},
                   {"phases", Writer::of(phases)}}) +
           '\n';
}

std::optional<StoredRun> stored_run_from_json(const std::string& text) {
    try {
        const Json json = Json::parse(text);
        if (json.at("format_version") != results_format) return std::nullopt;
        StoredRun run;
        PhaseRecord whole;
        Reader{json}("testbed", run.testbed)("phases", run.phases)("started", whole.started)(
            "seed", whole.seed);
        for (PhaseRecord& phase : run.phases) {
            if (phase.started.empty())
                std::tie(phase.started, phase.seed) = std::tie(whole.started, whole.seed);
        }
        return run;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

}  // namespace uroce::tester
