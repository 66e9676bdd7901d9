#include "link_settings/command_line.hpp"

#include <CLI/CLI.hpp>

#include "link_settings/table.hpp"

namespace uroce {
namespace {

// The origins of one key's values come in the order of those values.
void add_origin(const std::string& text, LinkRequest& request) {
    const auto is_meant = [&](const GivenValue& value) {
        return value.origin.empty() && text.starts_with(value.key + '=');
    };
    const auto value = std::ranges::find_if(request.values, is_meant);
    if (value != request.values.end()) value->origin = text.substr(value->key.size() + 1);
}

}  // namespace

void add_setting_flags(CLI::App& command, LinkRequest& request) {
    std::vector<CLI::Option*> ports;
    for (const Setting& setting : setting_table()) {
        const auto keep = [&](const CLI::results_t& texts) {
            for (const std::string& text : texts) request.values.push_back({setting.name, text});
            return true;
        };
        auto* option = command.add_option(std::string("--") + setting.name, keep, setting.help);
        option->type_name(setting.placeholder);
        if (setting.kind == ValueKind::texts) option->take_all();
        if (!setting.chooses_port()) continue;
        for (CLI::Option* other : ports) option->excludes(other);
        ports.push_back(option);
    }
}

UrocedArguments read_uroced_arguments(int argc, char** argv, const std::string& version) {
    UrocedArguments arguments;
    LinkRequest& request = arguments.request;
    std::vector<std::string> origins;
    CLI::App app("The process behind one uroce link, which `uroce link add` starts", "uroced");
    app.set_version_flag("--version", "uroced " + version);
    app.add_option("--name", request.name, "The link's name")->type_name("NAME");
    add_setting_flags(app, request);
    app.add_flag("--lid", request.lid, "On loopback: have a LID, and need no GID");
    app.add_flag("--leave-when-unused", request.leave_when_unused, "End once no program uses it");
    app.add_option("--ready-fd", arguments.ready_fd,
                   "Write `ready` or the failure to this descriptor")
        ->type_name("FD");
    app.add_option("--origin", origins, "Where a setting was written, for messages (repeatable)")
        ->type_name("KEY=PLACE")
        ->allow_extra_args(false);
    app.add_flag("--check", arguments.only_check, "Check the settings, and start nothing");
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& question) {
        std::ostringstream answer;
        app.exit(question, answer);
        arguments.answer = answer.str();
    } catch (const CLI::ParseError& mistake) {
        throw Error(EINVAL, mistake.what() + std::string("; see `uroced --help`"));
    }
    for (const std::string& origin : origins) add_origin(origin, request);
    return arguments;
}

std::vector<std::string> uroced_arguments_for(const LinkRequest& request) {
    std::vector<std::string> words{"--name", request.name};
    for (const GivenValue& value : request.values)
        words.insert(words.end(), {"--" + value.key, value.text});
    if (request.lid) words.emplace_back("--lid");
    if (request.leave_when_unused) words.emplace_back("--leave-when-unused");
    for (const GivenValue& value : request.values) {
        if (!value.origin.empty())
            words.insert(words.end(), {"--origin", value.key + '=' + value.origin});
    }
    return words;
}

}  // namespace uroce
