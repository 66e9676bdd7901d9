// The grammar of the command line. CLI11 is slow to compile, so only this folder and main.cpp see
// it.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "cli/commands/commands.hpp"

namespace uroce::cli {

// What the command line asked for.
struct Request {
    RunOptions run;
    std::string link_name;
    LinkAddOptions link_add;
    StatOptions stat;
    PingOptions ping;
    DoctorOptions doctor;
    bench::Options bench;
    bench::CompareOptions compare;
    qualify::Options qualify;
    abi::SetFaults faults;
    CaptureOptions capture;
    bool json = false;
    std::function<int()> action;
    int status_on_failure = EXIT_FAILURE;
};

// links.cpp
CLI::Option* add_transport_option(CLI::App& command, std::optional<abi::TransportKind>& transport,
                                  const char* help);
void add_view_options(CLI::App& command, ViewOptions& view);
CLI::App& define_run(CLI::App& app, Request& request);
void define_env(CLI::App& app, Request& request);
void define_link(CLI::App& app, Request& request);

// diagnosis.cpp
void define_stat(CLI::App& app, Request& request);
void define_fault(CLI::App& app, Request& request);
void define_capture(CLI::App& app, Request& request);
void define_ping(CLI::App& app, Request& request);
void define_doctor(CLI::App& app, Request& request);

// bench.cpp
void define_bench(CLI::App& app, Request& request);
void define_qualify(CLI::App& app, Request& request);

inline CLI::App& add_command(CLI::App& parent, const char* name, const char* summary,
                             Request& request, const std::function<int()>& action) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of std::function.
    return *parent.add_subcommand(name, summary)->callback([&request, action] {
        if (!request.action) request.action = action;  // the innermost command is called first
    });
}

inline void add_link_name(CLI::App& command, std::string& name) {
    command.add_option("NAME", name, "The link's name")->required()->type_name("");
}

// CLI::Range would let "nan" through, and print its limits with six decimals.
inline CLI::Validator between(double least, double most) {
    const auto check = [=](const std::string& text) {
        char* end = nullptr;
        const double value = std::strtod(text.c_str(), &end);
        return !text.empty() && *end == '\0' && value >= least && value <= most
                   ? ""
                   : fmt::format("{} is not a number from {} to {}", text, least, most);
    };
    return {check, ""};
}

template <typename Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, Number& number, double least,
                        double most, const char* help) {
    auto* option = command.add_option(name, number, help)->check(between(least, most));
    return option->type_name("N")->capture_default_str();
}

}  // namespace uroce::cli
