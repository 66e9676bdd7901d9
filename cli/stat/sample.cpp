#include "cli/stat/sample.hpp"

#include <fmt/core.h>

namespace uroce::cli {
namespace {

// Nothing, if the link has gone.
std::optional<Sample> sample_of(const LinkConnection& link, const StatOptions& options) {
    try {
        std::optional<LinkReport> report = report_of(link, {.omit_clients = options.omit_clients});
        if (!report) return std::nullopt;
        if (!options.wants_qps()) return Sample{std::move(*report)};
        std::optional<std::vector<abi::QpRecord>> qps = link.qps(options.filter);
        if (!qps) return std::nullopt;
        return Sample{std::move(*report), std::move(*qps)};
    } catch (const Failure& failure) {
        return Sample{report_without_link(link.name(), link.pid(), "unresponsive", failure.what())};
    }
}

Sample sample_of(const std::string& name, const StatOptions& options) {
    const auto link = LinkConnection::find(name);
    if (auto sample = link ? sample_of(*link, options) : std::nullopt) return std::move(*sample);
    return {report_without_link(name, 0, "absent", unknown_link(name).what())};
}

}  // namespace

std::vector<Sample> take_samples(const StatOptions& options) {
    if (options.name) return {sample_of(*options.name, options)};
    std::vector<Sample> samples;
    for (const LinkConnection& link : LinkConnection::all()) {
        if (auto sample = sample_of(link, options)) samples.push_back(std::move(*sample));
    }
    return samples;
}

Counts counts_of(const abi::QpRecord& qp) {
    Counts counts;
    abi::for_each_counter(qp, [&](const char* name, std::uint64_t value) { counts[name] = value; });
    return counts;
}

std::string qpn_text(std::uint32_t number) {
    return fmt::format("{:#08x}", number);
}

std::optional<PriorityCounter> as_priority_counter(const std::string& name) {
    constexpr std::string_view mark = "_prio";
    const std::size_t at = name.find(mark);
    if (at == std::string::npos) return std::nullopt;
    const std::size_t digit = at + mark.size();
    if (name[digit] < '0' || name[digit] > '7') return std::nullopt;
    return PriorityCounter{static_cast<unsigned>(name[digit] - '0'),
                           name.substr(0, at) + name.substr(digit + 1)};
}

}  // namespace uroce::cli
