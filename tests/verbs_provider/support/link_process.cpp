#include "tests/verbs_provider/support/link_process.hpp"

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "host_abi/control_client.hpp"
#include "host_abi/runtime_dir.hpp"
#include "tests/verbs_provider/support/process.hpp"

namespace uroce::test {
namespace {

struct PrivateFolder {
    PrivateFolder() : path(std::filesystem::temp_directory_path() / "uroce-test-XXXXXX") {
        check(::mkdtemp(path.data()) != nullptr, "mkdtemp");
        ::setenv(abi::runtime_dir_variable, path.c_str(), 1);
        ::unsetenv(abi::links_variable);
    }
    ~PrivateFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }
    std::string path;
};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::transform(words.begin(), words.end(), pointers.begin(),
                   [](std::string& word) { return word.data(); });
    return pointers;
}

nlohmann::json report_of(const std::string& link) {
    const auto answer = abi::call(abi::RuntimeDir().connect(link).get(), abi::ReportLink{});
    errno = answer.error;
    check(answer.error == 0, "ReportLink");
    std::ifstream text("/proc/self/fd/" + std::to_string(answer.fds.at(0).get()));
    return nlohmann::json::parse(text);
}

// A link reports reasons as sentences for people.
CopyReason reason_in(const std::string& sentence) {
    using enum CopyReason;
    static const std::map<CopyReason, const char*> telling_words{
        {forced, "UROCE_MEMORY"},
        {private_memory, "private"},
        {on_disk, "on disk"},
        {no_descriptor, "cannot be opened"},
        {no_proc, "/proc"},
        {on_demand, "on demand"},
        {out_of_resources, "ran out"},
    };
    for (const auto& [reason, words] : telling_words) {
        if (sentence.find(words) != std::string::npos) return reason;
    }
    if (!sentence.empty()) throw std::runtime_error("unknown reason: " + sentence);
    return none;
}

}  // namespace

const std::string& runtime_folder() {
    static const PrivateFolder folder;
    return folder.path;
}

std::ostream& operator<<(std::ostream& out, const Reach& reach) {
    return out << reach.mapped_bytes << " bytes mapped, reason "
               << static_cast<int>(reach.copy_reason);
}

LinkProcess::LinkProcess(std::string name, std::vector<std::string> options,
                         std::vector<std::string> environment,
                         const std::function<void()>& before_exec)
    : name_(std::move(name)) {
    environment.push_back(std::string(abi::runtime_dir_variable) + "=" + runtime_folder());
    std::array<int, 2> ends{};
    check(::pipe(ends.data()) == 0, "pipe");
    const UniqueFd ready(ends[0]);
    UniqueFd announcer(ends[1]);
    options.insert(options.begin(),
                   {UROCED, "--name", name_, "--ready-fd", std::to_string(announcer.get())});
    pid_ = start_child([&] {
        before_exec();
        ::execve(UROCED, pointers_to(options).data(), pointers_to(environment).data());
        check(false, UROCED);
    });
    announcer.reset();
    std::array<char, 512> said{};
    if (::read(ready.get(), said.data(), said.size() - 1) <= 0 ||
        std::string_view(said.data()) != "ready\n") {
        stop();
        throw std::runtime_error(std::string("uroced did not start: ") + said.data());
    }
}

LinkProcess& LinkProcess::shared() {
    static LinkProcess link("shared0");
    return link;
}

void LinkProcess::stop(int signal) {
    if (pid_ == 0) return;
    ::kill(pid_, signal);
    // This is how a crash, or a sanitizer's finding at exit, fails the test.
    const bool clean = succeeds(std::exchange(pid_, 0));
    if (signal == SIGTERM && !clean) std::abort();
}

std::uint64_t LinkProcess::counter(const std::string& counter_name) const {
    return report_of(name_).at("counters").at(counter_name);
}

std::size_t LinkProcess::clients() const {
    return report_of(name_).at("clients").size();
}

std::string LinkProcess::ring_pages() const {
    return report_of(name_).at("clients").at(0).at("ring_pages");
}

Reach LinkProcess::reach(const ibv_mr& region) const {
    const nlohmann::json report = report_of(name_);
    for (const nlohmann::json& client : report.at("clients")) {
        for (const nlohmann::json& listed : client.at("regions")) {
            if (listed.at("length") != region.length) continue;
            return {listed.at("mapped_bytes"), reason_in(listed.at("copy_reason"))};
        }
    }
    throw std::runtime_error("the link does not report the region");
}

}  // namespace uroce::test
