// Runs a command, and says how far it got on its way to a link.
#include <sys/stat.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "cli/doctor/checks.hpp"
#include "cli/failure.hpp"
#include "cli/link/watched_run.hpp"
#include "host_abi/journal.hpp"

namespace uroce::cli {
namespace {

using abi::journal::Step;
using Subjects = std::set<std::string>;

// A library that is content with TCP or shared memory, and how to make it use verbs.
struct Middleware {
    const char* file;
    const char* name;
    const char* remedy;
    const char* remedy_on_iwarp;
};

constexpr std::array<Middleware, 5> middleware{{
    {"libopen-pal.so", "Open MPI",
     "give mpirun --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
     "give mpirun --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'"},
    {"libucs.so", "UCX", "set UCX_TLS=rc_v,self", "use a RoCE link, since UCX cannot use iWARP"},
    {"libfabric.so", "libfabric", "set FI_PROVIDER=verbs",
     "set FI_PROVIDER=verbs, and use msg or rdm endpoints"},
    {"libmpi.so.12", "MPICH", "set MPIR_CVAR_NOLOCAL=1 for ranks on one host",
     "use a build on libfabric (ch4:ofi), and set FI_PROVIDER=verbs"},
    {"libnccl.so", "NCCL", "set NCCL_NET=IB", "use a RoCE link, since NCCL cannot use iWARP"},
}};

// The file that the command's processes write to. Some may run as other users.
class Journal {
public:
    Journal() {
        const UniqueFd file(::mkstemp(path.data()));
        if (!file) throw system_failure("cannot create " + path);
        ::fchmod(file.get(), S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH);
    }
    Journal(const Journal&) = delete;
    ~Journal() { ::unlink(path.c_str()); }

    std::map<Step, Subjects> read() const {
        std::map<Step, Subjects> steps;
        std::ifstream file(path);
        for (std::string entry; std::getline(file, entry, '\0');) {
            if (!entry.empty()) steps[static_cast<Step>(entry.front())].insert(entry.substr(1));
        }
        return steps;
    }

    std::string path =
        std::filesystem::absolute(std::filesystem::temp_directory_path()) / "uroce-journal-XXXXXX";
};

std::string listed(const Subjects& subjects) {
    constexpr std::size_t most = 8;
    std::vector<std::string> names(subjects.begin(), subjects.end());
    if (names.size() > most) {
        names.resize(most);
        names.push_back(std::to_string(subjects.size() - most) + " more");
    }
    return comma_separated(names);
}

Subjects with_name(const Subjects& libraries, std::string_view start) {
    Subjects found;
    for (const std::string& path : libraries) {
        if (std::filesystem::path(path).filename().native().starts_with(start)) found.insert(path);
    }
    return found;
}

// Returns whether the command got as far as opening a link.
bool check_steps(Examination& exam, std::map<Step, Subjects>& steps, const View& view) {
    if (steps[Step::loaded].empty()) {
        exam.fault(true, "provider", "it was not loaded",
                   exam.options.view.no_preload
                       ? "leave out --no-preload"
                       : "use a build that is linked dynamically to glibc, and is not setuid");
        return false;
    }
    exam.ok("provider", "loaded into " + listed(steps[Step::loaded]));
    if (steps[Step::listed].erase("") == 0) {
        exam.fault(true, "devices", "none of those programs asked libibverbs for them",
                   "if the RDMA program is not named above, keep LD_PRELOAD in its environment, or "
                   "put `uroce run --` right before it, as on another host; if it is, choose its "
                   "RDMA transport, and do not link libibverbs statically");
        return false;
    }
    if (steps[Step::listed].empty()) {
        exam.fault(true, "devices", "the program found no link",
                   "keep the UROCE_ variables in its environment, and run it as a user whom " +
                       comma_separated(view.links) + " admits");
        return false;
    }
    exam.ok("devices", "listed " + listed(steps[Step::listed]) + ", with " +
                           listed(with_name(steps[Step::library], "libibverbs")));
    if (steps[Step::opened].empty() && !steps[Step::asked_for].empty()) {
        exam.fault(true, "link", listed(steps[Step::asked_for]) + " could not be opened",
                   "read what uroce printed above, and the link's log");
        return false;
    }
    if (steps[Step::opened].empty()) {
        exam.fault(
            true, "link", "none was opened",
            "if the program is given a device's name, give it " + listed(steps[Step::listed]));
        return false;
    }
    exam.ok("link", "opened " + listed(steps[Step::opened]));
    return true;
}

void explain_silence_on_iwarp(Examination& exam, const Subjects& libraries) {
    if (with_name(libraries, "librdmacm").empty()) {
        exam.fault(true, "traffic",
                   "no iWARP packet moved: only librdmacm can connect an iWARP device's QPs, and "
                   "the program had not loaded it",
                   "give the program a RoCE link, with --transport roce");
    } else {
        exam.fault(true, "traffic",
                   "no iWARP packet moved: an iWARP device has only RC QPs that librdmacm connects",
                   "make the program connect that way (-R for perftest, -cm1 for qperf), to a peer "
                   "whose TCP port it can reach; or give it a RoCE link, with --transport roce");
    }
}

}  // namespace

void check_command(Examination& exam, const std::vector<std::string>& command, View view) {
    const Journal journal;
    view.variables[abi::journal::variable] = journal.path;
    const auto [status, packets, packet_kind, iwarp_links] = run_watched(command, view);
    auto steps = journal.read();

    if (status == 0) {
        exam.ok("command", "it succeeded");
    } else {
        exam.fault(true, "command",
                   WIFSIGNALED(status)
                       ? "it was ended by signal " + std::to_string(WTERMSIG(status))
                       : "its status was " + std::to_string(WEXITSTATUS(status)),
                   "read what it printed above");
        const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        if (steps.empty() && (code == not_found_status || code == not_executable_status)) return;
    }
    // Management datagrams need no verbs.
    const bool needs_no_device = packets != 0 && steps[Step::listed].empty();
    const bool opened = !needs_no_device && check_steps(exam, steps, view);
    if (packets != 0) {
        return exam.ok("traffic", packet_kind + " packets that moved on " +
                                      comma_separated(view.links) +
                                      ", of any program: " + std::to_string(packets));
    }
    const Subjects used =
        opened ? steps[Step::opened] : Subjects(view.links.begin(), view.links.end());
    const bool on_iwarp = std::ranges::includes(iwarp_links, used);
    if (opened && on_iwarp) {
        explain_silence_on_iwarp(exam, steps[Step::library]);
    } else if (opened) {
        exam.fault(true, "traffic", "no " + packet_kind + " packet moved",
                   "choose the program's RDMA transport, and give it a peer that a link reaches");
    }
    for (const auto& [file, name, remedy, remedy_on_iwarp] : middleware) {
        if (!with_name(steps[Step::library], file).empty())
            exam.advise(name, "it may have chosen TCP or shared memory",
                        on_iwarp ? remedy_on_iwarp : remedy);
    }
}

}  // namespace uroce::cli
