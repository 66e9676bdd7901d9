#include "cli/bench/results.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/failure.hpp"
#include "common/base/text.hpp"
#include "common/os/files.hpp"

namespace uroce::cli::bench {
namespace {

using Json = nlohmann::json;

constexpr const char* format_name = "uroce-bench";
// Readers skip keys that they do not know, so only a change of meaning needs a new version. Every
// earlier version must stay readable.
constexpr int format_version = 1;
constexpr std::size_t most_file_mebibytes = 64;
constexpr int max_depth = 32;

// Labels and programs' output need not be UTF-8.
std::string dump(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse(const std::string& text) {
    return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
        if (depth > max_depth) throw Failure("it is nested too deeply");
        return true;
    });
}

Json describe(const Result& result) {
    Json json{{"test", result.measured.test},
              {"bytes", result.measured.bytes},
              {"qps", result.measured.qps},
              {"metrics", Json::object()}};
    if (!result.error.empty()) json["error"] = result.error;
    if (!result.measured.memory.empty()) json["memory"] = result.measured.memory;
    if (const std::string way = result.reached.way(); !way.empty()) {
        json["way"] = way;
        json["bytes_mapped"] = result.reached.mapped;
        json["bytes_copied"] = result.reached.copied;
    }
    for (const auto& [name, samples] : result.samples) {
        if (const std::optional<Summary> summary = result.summary(name)) {
            json["metrics"][name] = {{"median", summary->median},
                                     {"min", summary->min},
                                     {"max", summary->max},
                                     {"samples", samples}};
        }
    }
    return json;
}

Facts facts_in(const Json& object) {
    Facts facts;
    for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
        facts[name] = value.is_string() ? value.get<std::string>() : value.dump();
    }
    return facts;
}

unsigned count_in(const Json& result, const char* key) {
    const Json& value = result.at(key);
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() > UINT32_MAX) {
        throw Failure(std::string(key) + " is not a count");
    }
    return value;
}

std::uint64_t bytes_in(const Json& result, const char* key) {
    const Json value = result.value(key, Json(0U));
    if (!value.is_number_unsigned()) throw Failure(std::string(key) + " is not a count");
    return value;
}

// A file that names no memory is from a release that measured only malloc's.
Case case_in(const Json& result) {
    const std::string name = result.at("test");
    const Test* test = find_test(name);
    const bool has_memory = test != nullptr && test->tool == Tool::perftest;
    return {name, count_in(result, "bytes"), count_in(result, "qps"),
            result.value("memory", std::string(has_memory ? memory::heap : ""))};
}

Run run_in(const Json& json) {
    if (!json.is_object() || json.value("format", "") != format_name) {
        throw Failure("it is not a result of `uroce bench`");
    }
    if (const unsigned version = count_in(json, "format_version"); version > format_version) {
        throw Failure("it has format version " + std::to_string(version) +
                      ", which needs a later uroce");
    }
    Run run{json.at("label"),
            json.at("started"),
            json.at("complete"),
            facts_in(json.at("settings")),
            facts_in(json.at("client")),
            facts_in(json.at("server"))};
    run.settings.try_emplace("memory", memory::heap);
    // A file that names no transport is from a release that could not measure iWARP.
    if (const auto layer = run.client.find("link layer"); layer != run.client.end())
        run.settings.try_emplace("transport", transport_on(layer->second));
    for (const Json& entry : json.at("results").get_ref<const Json::array_t&>()) {
        Result& result = run.results.emplace_back(
            Result{case_in(entry),
                   {},
                   entry.value("error", ""),
                   {bytes_in(entry, "bytes_mapped"), bytes_in(entry, "bytes_copied")}});
        for (const auto& [name, figures] : entry.at("metrics").get_ref<const Json::object_t&>()) {
            figures.at("samples").get_to(result.samples[name]);
        }
    }
    return run;
}

}  // namespace

Reached& Reached::operator+=(const Reached& more) {
    mapped += more.mapped;
    copied += more.copied;
    return *this;
}

std::string Reached::way() const {
    if (mapped == 0) return copied == 0 ? "" : "copied";
    return copied == 0 ? "mapped" : "mixed";
}

std::optional<Summary> Result::summary(const std::string& name) const {
    const auto found = samples.find(name);
    if (found == samples.end() || found->second.empty()) return std::nullopt;
    std::vector<double> values = found->second;
    std::sort(values.begin(), values.end());
    const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
    return Summary{median, values.front(), values.back()};
}

std::string to_json(const Run& run, const std::vector<std::string>& warnings) {
    Json json{{"format", format_name},    {"format_version", format_version},
              {"label", run.label},       {"started", run.started},
              {"complete", run.complete}, {"settings", run.settings},
              {"client", run.client},     {"server", run.server},
              {"warnings", warnings},     {"results", Json::array()}};
    for (const Result& result : run.results) json["results"].push_back(describe(result));
    return dump(json, 2) + '\n';
}

Run from_json(const std::string& text, const std::string& source) {
    try {
        return run_in(parse(text));
    } catch (const std::exception& error) {
        throw Failure("cannot use " + source + ": " + printable(error.what()));
    }
}

Run load_run(const std::string& path) {
    return from_json(read_file(path, false, most_file_mebibytes), path);
}

std::string to_line(const Facts& facts) {
    return dump(facts, -1);
}

std::optional<Facts> from_line(const std::string& line) {
    try {
        return facts_in(parse(line));
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

}  // namespace uroce::cli::bench
