// uroce-lab: the process behind `uroce lab`.
#include <cstdio>

#include "common/os/process_limits.hpp"
#include "common/os/program_start.hpp"
#include "lab/program/interruptions.hpp"
#include "lab/program/workbench.hpp"

namespace uroce::tester {
namespace {

// Every rank meets these errors alike, so only the first tells of them.
ExitStatus serve(int argc, char** argv, Ranks& ranks) {
    const auto complain = [&](const char* text, const char* advice, ExitStatus status) {
        if (ranks.is_first()) std::fprintf(stderr, "uroce: %s%s\n", text, advice);
        return status;
    };
    try {
        const Request request = read_request(argc, argv);
        if (request.action == Request::Action::help) {
            if (ranks.is_first()) std::fputs(usage_text, stdout);
            return all_passed;
        }
        Workbench bench(request, ranks);
        catch_interruptions();
        return request.action == Request::Action::run ? run_plan(bench, request)
                                                      : calibrate_ports(bench, request);
    } catch (const UsageError& mistake) {
        return complain(mistake.what(), "; see `uroce lab --help`", refused);
    } catch (const Mistake& mistake) {
        return complain(mistake.what(), "", refused);
    } catch (const Inconclusive& doubt) {
        return complain(doubt.what(), "", some_inconclusive);
    }
}

}  // namespace
}  // namespace uroce::tester

int main(int argc, char** argv) {
    using namespace uroce::tester;
    uroce::prepare_program();
    try {
        const std::unique_ptr<Ranks> ranks = join_ranks();
        const ExitStatus status = serve(argc, argv, *ranks);
        ranks->finish();
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
            throw std::runtime_error("cannot write the output" + uroce::suspect_limits(EFBIG));
        // A launcher ends all ranks when one fails, perhaps before the first has said all.
        return ranks->is_first() ? status : all_passed;
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "uroce: %s\n", uroce::cause_of(failure).c_str());
        return cut_short;
    }
}
