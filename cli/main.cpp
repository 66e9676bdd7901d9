// Reads the command line, runs the subcommand, and turns failures into messages and statuses.
#include <iostream>

#include "cli/failure.hpp"
#include "cli/grammar/grammar.hpp"
#include "common/os/program_start.hpp"

namespace uroce::cli {
namespace {

constexpr int usage_status = 2;
constexpr int run_failure_status = 125;  // as env and timeout, to stand apart from COMMAND's own

// For a program of its own, which reads its flags itself.
void define_program(CLI::App& app, Request& request, std::vector<std::string>& words,
                    const char* name, const char* summary) {
    std::vector<std::string> flags;
    if (!words.empty() && words.front() == name) {
        flags.assign(words.begin() + 1, words.end());
        words.resize(1);
    }
    add_command(app, name, summary, request, [name, flags] { return hand_over(name, flags); });
}

// Cuts COMMAND off the words of `uroce run` or `uroce doctor`. CLI11 must not see it, since it
// rewrites words such as "[a,b]".
std::vector<std::string> take_command(std::vector<std::string>& words, const CLI::App& run) {
    auto end = words.begin() + 1;
    while (end != words.end() && end->starts_with('-') && *end != "--") {
        const CLI::Option* option = run.get_option_no_throw(*end++);
        if (option != nullptr && option->get_expected_min() > 0 && end != words.end()) ++end;
    }
    std::vector<std::string> command(end != words.end() && *end == "--" ? end + 1 : end,
                                     words.end());
    words.erase(end, words.end());
    return command;
}

int usage_error(const CLI::App& app, const std::string& mistake) {
    std::string path = app.get_name();
    for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
        level = level->get_subcommands().front();
        path += ' ' + level->get_name();
    }
    std::cerr << "uroce: " << mistake << "; see `" << path << " --help`\n";
    return usage_status;
}

int perform(const Request& request) {
    try {
        const int status = request.action();
        if (!std::cout.flush()) throw system_failure("cannot write the output");
        return status;
    } catch (const std::exception& failure) {
        std::cerr << "uroce: " << cause_of(failure) << '\n';
        return request.status_on_failure;
    }
}

int dispatch(std::vector<std::string> words) {
    Request request;
    CLI::App app("A RoCEv2 and iWARP NIC in user space, for unmodified RDMA programs.", "uroce");
    app.set_version_flag("--version", "uroce " UROCE_VERSION);
    app.require_subcommand(0, 1);
    const CLI::App& run_command = define_run(app, request);
    define_link(app, request);
    define_stat(app, request);
    define_fault(app, request);
    define_capture(app, request);
    define_program(app, request, words, "switch", "Join links with a switch that has PFC and ECN");
    define_program(app, request, words, "lab", "Find out whether a switch is really lossless");
    define_env(app, request);
    define_ping(app, request);
    define_doctor(app, request);
    define_bench(app, request);
    define_qualify(app, request);

    const bool runs = !words.empty() && words.front() == run_command.get_name();
    if (runs) request.run.command = take_command(words, run_command);
    if (!words.empty() && words.front() == "doctor")
        request.doctor.command = take_command(words, *app.get_subcommand("doctor"));
    try {
        std::reverse(words.begin(), words.end());  // as CLI11 takes them
        app.parse(words);
    } catch (const CLI::Success& help) {
        request.action = [&] { return app.exit(help); };
        return perform(request);
    } catch (const CLI::ParseError& mistake) {
        return usage_error(app, mistake.what());
    }
    if (!request.action) return usage_error(app, "a subcommand is required");
    if (run_command.parsed() && request.run.command.empty()) {
        return usage_error(app, "COMMAND is required, as in `uroce run -- ibv_devinfo`");
    }
    if (runs) request.status_on_failure = run_failure_status;
    return perform(request);
}

}  // namespace
}  // namespace uroce::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the grammar above can throw here.
int main(int argc, char** argv) {
    uroce::prepare_program();
    return uroce::cli::dispatch({argv + 1, argv + argc});
}
