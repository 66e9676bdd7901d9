#include "tests/endurance/watching.hpp"

#include <sys/wait.h>

#include <fstream>
#include <thread>

namespace uroce::test {
namespace {

constexpr std::size_t slack_kibibytes = 2048;

}  // namespace

Program::Program(const std::function<void(Progress&)>& body)
    : pid_(start_child([&] { body(progress()); })) {}

bool Program::advances(std::uint64_t steps) const {
    const std::uint64_t goal = progress().steps + steps;
    return eventually([&] { return progress().steps >= goal; });
}

bool Program::ends_well() {
    progress().ending = true;
    return succeeds(std::exchange(pid_, 0));
}

bool Program::kill() {
    if (pid_ == 0) return false;
    ::kill(pid_, SIGKILL);
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

void keep_verifying(Progress& progress) {
    Conversation conversation;
    progress.region = remote(*conversation.server.region);
    progress.qpn = conversation.server.id->qp->qp_num;
    for (unsigned seed = 0; progress.step(); ++seed)
        progress.verified_bytes += conversation.verify(seed);
}

Footprint::Footprint(const LinkProcess& link) : descriptors(count_in_proc(link.pid(), "fd")) {
    const std::string folder = "/proc/" + std::to_string(link.pid());
    std::ifstream maps(folder + "/maps");
    for (std::string line; std::getline(maps, line);) ++mappings;
    std::ifstream status(folder + "/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with("RssAnon:") || line.starts_with("RssShmem:"))
            kibibytes += std::stoul(line.substr(line.find(':') + 1));
    }
}

bool Footprint::is_back_to(const Footprint& earlier) const {
    // Fewer will do, since a link may have been caught writing a counter to its file.
    // The sanitizer holds on to freed memory, and finds leaks itself.
    return descriptors <= earlier.descriptors &&
           (is_sanitized ||
            (mappings <= earlier.mappings && kibibytes <= earlier.kibibytes + slack_kibibytes));
}

std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
    return out << footprint.descriptors << " descriptors, " << footprint.mappings << " mappings, "
               << footprint.kibibytes << " KiB";
}

testing::AssertionResult comes_back(const LinkProcess& link, const Footprint& earlier) {
    const bool back = eventually([&] { return Footprint(link).is_back_to(earlier); });
    std::cout << link.name() << " had " << earlier << ", and has " << Footprint(link) << '\n';
    return testing::AssertionResult(back);
}

unsigned brief_or_full(unsigned brief, unsigned full) {
    return wants_slow_tests() ? full : brief;
}

}  // namespace uroce::test
