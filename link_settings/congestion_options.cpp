#include "link_settings/congestion_options.hpp"

namespace uroce {
namespace {

constexpr unsigned most_speed_megabits = 1'600'000;

// A process loses its core now and then, and its QPs should still reach their rates.
constexpr Time pacing_slack = std::chrono::microseconds(200);

unsigned check_number(const std::string& flag, const std::string& text, unsigned least,
                      unsigned most, const std::string& what) {
    const std::optional<unsigned> number = whole_number(text);
    if (!number || *number < least || *number > most) {
        refuse(flag + " " + text + " is not " + what + "; give " + std::to_string(least) + " to " +
               std::to_string(most));
    }
    return *number;
}

void check_pfc(const std::string& text, CongestionSettings& settings) {
    if (text == "off") return;
    if (text == "global") {
        settings.global_pause = true;
        settings.lossless = all_priorities;
        return;
    }
    for (std::size_t at = 0; at <= text.size();) {
        const std::string item = text.substr(at, text.find(',', at) - at);
        at += item.size() + 1;
        const std::optional<unsigned> priority = whole_number(item);
        if (!priority || *priority >= priority_count) {
            refuse("--pfc " + text +
                   " is not a list of priorities; give some of 0 to 7 as in 3,4, or global or off");
        }
        settings.lossless |= only_priority(*priority);
    }
}

Trust check_trust(const std::string& text) {
    if (text == "dscp") return Trust::dscp;
    if (text == "pcp") return Trust::vlan_priority;
    refuse("--trust " + text + " is not a field that holds a priority; give dscp or pcp");
}

// "NAME=NUMBER"
std::pair<std::string, std::optional<unsigned>> split_assignment(const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) return {text, std::nullopt};
    return {text.substr(0, equals), whole_number(std::string_view(text).substr(equals + 1))};
}

void check_dscp_priority(const std::string& text, DscpMap& map) {
    const auto [name, priority] = split_assignment(text);
    const std::optional<unsigned> dscp = whole_number(name);
    if (!dscp || *dscp >= dscp_count || !priority || *priority >= priority_count) {
        refuse("--dscp-priority " + text +
               " does not map a DSCP (0 to 63) to a priority (0 to 7); write it like 26=3");
    }
    map[*dscp] = static_cast<std::uint8_t>(*priority);
}

std::optional<DcqcnProfile> check_dcqcn(const Arguments& arguments) {
    const std::string name = arguments.dcqcn.value_or("connectx");
    std::optional<DcqcnProfile> profile = DcqcnProfile::named(name);
    if (!profile && name != "off") {
        refuse("--dcqcn " + name + " is not a profile; give connectx, paper or off");
    }
    for (const std::string& text : arguments.dcqcn_parameters) {
        const std::string flag = "--dcqcn-set " + text + " ";
        if (!profile) refuse(flag + "has no effect; leave out --dcqcn off");
        const auto [parameter, value] = split_assignment(text);
        if (!value) refuse(flag + "has no whole number; write it like rpg_ai_rate=5");
        if (const auto mistake = profile->set(parameter, *value)) refuse(flag + *mistake);
    }
    return profile;
}

}  // namespace

CongestionSettings check_congestion(const Arguments& arguments) {
    CongestionSettings settings{.dcqcn = check_dcqcn(arguments), .pacing_slack = pacing_slack};
    if (arguments.speed) {
        settings.link_bits_per_second = 1e6 * check_number("--speed", *arguments.speed, 1,
                                                           most_speed_megabits, "a speed in Mb/s");
    }
    if (arguments.pfc) check_pfc(*arguments.pfc, settings);
    if (arguments.trust) settings.trust = check_trust(*arguments.trust);
    for (const std::string& text : arguments.dscp_priorities) {
        check_dscp_priority(text, settings.priority_of_dscp);
    }
    if (arguments.tos) {
        settings.default_dscp = static_cast<std::uint8_t>(
            check_number("--tos", *arguments.tos, 0, UINT8_MAX, "a type of service") >> 2);
    }
    if (arguments.cnp_dscp) {
        settings.cnp_dscp = static_cast<std::uint8_t>(
            check_number("--cnp-dscp", *arguments.cnp_dscp, 0, dscp_count - 1, "a DSCP"));
    }
    return settings;
}

}  // namespace uroce
