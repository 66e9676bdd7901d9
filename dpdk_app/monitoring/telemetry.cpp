#include "dpdk_app/monitoring/telemetry.hpp"

#include <rte_telemetry.h>
#include <rte_version.h>

#include "common/base/text.hpp"
#include "dpdk_app/clients/qp_records.hpp"
#include "dpdk_app/link.hpp"
#include "host_abi/diagnosis.hpp"

namespace uroce {
namespace {

// DPDK 23.03 renamed these, and 25.11 has only the new names.
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
constexpr auto add_number_to_dictionary = rte_tel_data_add_dict_uint;
constexpr auto add_number_to_array = rte_tel_data_add_array_uint;
#else
constexpr auto add_number_to_dictionary = rte_tel_data_add_dict_u64;
constexpr auto add_number_to_array = rte_tel_data_add_array_u64;
#endif

// DPDK's threads outlive the link. The mutex guards its questions too.
std::mutex serving_mutex;
Telemetry* serving = nullptr;

std::optional<std::uint32_t> parse_qpn(std::string_view text) {
    const bool hexadecimal = text.starts_with("0x");
    const auto number = hexadecimal ? whole_number(text.substr(2), 16) : whole_number(text);
    if (!number || *number > abi::max_qpn_or_psn) return std::nullopt;
    return static_cast<std::uint32_t>(*number);
}

void add(rte_tel_data* dictionary, const char* name, std::uint64_t value) {
    add_number_to_dictionary(dictionary, name, value);
}

void add(rte_tel_data* dictionary, const char* name, const std::string& value) {
    rte_tel_data_add_dict_string(dictionary, name, value.c_str());
}

}  // namespace

Telemetry::Telemetry(EventLoop& loop, Link& link, const Reporter& reporter)
    : link_(link), reporter_(reporter), alarm_(loop, [this] { answer_questions(); }) {
    rte_telemetry_register_cmd("/uroce/link", ask<&Telemetry::describe_link>,
                               "Returns the link's state and object counts. Takes no parameters");
    rte_telemetry_register_cmd("/uroce/counters", ask<&Telemetry::list_counters>,
                               "Returns the link's counters. Takes no parameters");
    rte_telemetry_register_cmd("/uroce/qps", ask<&Telemetry::list_numbers>,
                               "Returns up to 512 QP numbers. Parameters: optional int lowest_qpn");
    rte_telemetry_register_cmd("/uroce/qp", ask<&Telemetry::describe_qp>,
                               "Returns a QP's state and counters. Parameters: int qpn");
    const std::scoped_lock lock(serving_mutex);
    serving = this;
}

// Those who still wait are told of a broken promise.
Telemetry::~Telemetry() {
    const std::scoped_lock lock(serving_mutex);
    serving = nullptr;
}

template <Telemetry::Command command>
int Telemetry::ask(const char* /*name*/, const char* parameter, rte_tel_data* answer) noexcept {
    try {
        std::unique_lock lock(serving_mutex);
        if (serving == nullptr) return -ENODEV;
        const auto question = [self = serving, parameter, answer] {
            return (self->*command)(parameter != nullptr ? parameter : "", answer);
        };
        std::future<bool> answered = serving->questions_.emplace_back(question).get_future();
        serving->alarm_.ring_now();
        lock.unlock();
        return answered.get() ? 0 : -EINVAL;
    } catch (const std::exception&) {
        return -EIO;
    }
}

void Telemetry::answer_questions() {
    std::unique_lock lock(serving_mutex);
    std::vector<std::packaged_task<bool()>> taken = std::exchange(questions_, {});
    lock.unlock();
    for (std::packaged_task<bool()>& question : taken) question();
}

bool Telemetry::describe_link(std::string_view /*parameter*/, rte_tel_data* answer) const {
    rte_tel_data_start_dict(answer);
    add(answer, "name", link_.settings().name);
    add(answer, "state", link_.is_up() ? "up" : "down");
    for (const auto& [name, count] : reporter_.objects()) add(answer, name.c_str(), count);
    return true;
}

bool Telemetry::list_counters(std::string_view /*parameter*/, rte_tel_data* answer) const {
    rte_tel_data_start_dict(answer);
    for (const auto& [name, count] : reporter_.counters()) add(answer, name.c_str(), count);
    return true;
}

bool Telemetry::list_numbers(std::string_view parameter, rte_tel_data* answer) const {
    const std::optional<std::uint32_t> lowest = parameter.empty() ? 0 : parse_qpn(parameter);
    if (!lowest) return false;
    rte_tel_data_start_array(answer, RTE_TEL_U64_VAL);
    for (const std::uint32_t number : list_qp_numbers(reporter_.clients())) {
        if (number >= *lowest && add_number_to_array(answer, number) != 0) break;
    }
    return true;
}

bool Telemetry::describe_qp(std::string_view parameter, rte_tel_data* answer) const {
    const std::optional<std::uint32_t> number = parse_qpn(parameter);
    if (!number) return false;
    const std::vector<abi::QpRecord> found =
        list_qps(link_.dataplane(), reporter_.clients(), {.number = *number});
    if (found.empty()) return false;
    rte_tel_data_start_dict(answer);
    const auto add_entry = [answer](const char* name, const auto& value) {
        add(answer, name, value);
    };
    abi::for_each_property(found.front(), add_entry);
    abi::for_each_counter(found.front(), add_entry);
    return true;
}

}  // namespace uroce
