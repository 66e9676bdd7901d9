#include "verbs_provider/link/running_links.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "common/base/text.hpp"
#include "host_abi/control_client.hpp"
#include "host_abi/runtime_dir.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/link/control_channel.hpp"

namespace uroce::provider {
namespace {

// An environment variable, with a copy of its first value: servers clear or overwrite the original.
class Variable {
public:
    explicit Variable(const char* name) noexcept : name_(name), at_loading_(::secure_getenv(name)) {
        if (at_loading_ != nullptr) at_loading_ = ::strdup(at_loading_);
    }

    const char* value() const {
        const char* present = ::secure_getenv(name_);
        return present != nullptr ? present : at_loading_;
    }

private:
    const char* name_;
    const char* at_loading_;
};

struct Choices {
    Variable folder{abi::runtime_dir_variable};
    Variable links{abi::links_variable};
};

// Another library's constructor may ask before ours have run.
const Choices& choices() {
    static const Choices only;
    return only;
}

[[gnu::constructor]] void copy_choices_at_loading() {
    choices();
}

// Keeps the requests that links have left unanswered. Until the answer comes, such a link is not
// asked again, so it costs a process one wait and not one for each rdma_resolve_addr.
class SilentLinks {
public:
    // `question` is empty if the link had no room for a connection.
    void add(const std::string& name, const std::string& path, UniqueFd question, Explain explain) {
        const std::lock_guard lock(mutex);
        Question& kept = questions_[path];
        if (explain == Explain::trouble && !std::exchange(kept.is_reported, true))
            report("link " + name + " does not answer");
        if (!kept.socket)
            kept = {identity_of(question.get()), std::move(question), kept.is_reported};
    }

    // The answer stays unread, since a forked child may be waiting for it too.
    bool still_owes_answer(const std::string& path) {
        const std::lock_guard lock(mutex);
        const auto found = questions_.find(path);
        if (found == questions_.end() || !found->second.socket) return false;
        auto& [identity, socket, is_reported] = found->second;
        pollfd watched{socket.get(), POLLIN, 0};
        if (identity_of(socket.get()) != identity) {
            socket.release();
        } else if (::poll(&watched, 1, 0) <= 0) {
            return true;
        }
        questions_.erase(found);
        return false;
    }

    std::mutex mutex;

private:
    struct Question {
        FileIdentity identity;
        UniqueFd socket;
        bool is_reported = false;
    };

    std::map<std::string, Question> questions_;  // by the path of the link's socket
};

void add_once(std::vector<std::string>& names, std::string_view name) {
    if (abi::is_link_name(name) && std::ranges::count(names, name) == 0) names.emplace_back(name);
}

std::vector<std::string> visible_names(const abi::RuntimeDir& runtime,
                                       const std::vector<const Device*>& out_of_reach) {
    std::vector<std::string> names;
    if (const char* chosen = choices().links.value()) {
        for (const std::string& name : split(chosen, ",")) add_once(names, name);
        return names;
    }
    names = runtime.link_names();
    std::erase(names, abi::automatic_iwarp_link);
    for (const Device* device : out_of_reach) add_once(names, device->name);
    std::ranges::sort(names);
    return names;
}

// A folder that is missing holds no link, and is not ours to create inside a server's chroot.
bool is_usable(const abi::RuntimeDir& runtime, bool must_explain) {
    if (::access(runtime.path().c_str(), F_OK) != 0 && errno == ENOENT) return false;
    const std::string complaint = runtime.prepare();
    if (must_explain) report(complaint);
    return complaint.empty();
}

struct Inquiry {
    std::string name;
    std::string path;
    Explain explain;
    UniqueFd socket;  // if the link has been asked by its path
    std::optional<RunningLink> outcome;
};

void take_for_silent(Inquiry& inquiry) {
    process_wide<SilentLinks>().add(inquiry.name, inquiry.path, std::move(inquiry.socket),
                                    inquiry.explain);
    if (Device* device = listed_link_at(inquiry.path)) inquiry.outcome = {device};
}

void ask_through_entrance(Inquiry& inquiry, const std::vector<const Device*>& out_of_reach) {
    for (const Device* device : out_of_reach) {
        if (device->name != inquiry.name) continue;
        if (const auto info = describe_through_entrance(*device))
            inquiry.outcome = {const_cast<Device*>(device), info};
    }
}

void ask_by_path(Inquiry& inquiry) {
    if (process_wide<SilentLinks>().still_owes_answer(inquiry.path))
        return take_for_silent(inquiry);
    inquiry.socket = abi::connect_to_link(inquiry.path, SOCK_NONBLOCK);
    if (inquiry.socket) {
        abi::send_request(inquiry.socket.get(), abi::DescribeLink{});
    } else if (errno == EAGAIN) {
        take_for_silent(inquiry);
    } else {
        require(errno != EMFILE && errno != ENFILE, errno);
    }
}

void read_answer(Inquiry& inquiry, const abi::RuntimeDir& runtime) {
    const auto answer = abi::receive_answer<abi::LinkInfo>(inquiry.socket.get());
    if (inquiry.explain == Explain::trouble) report(answer.explanation);
    if (answer.error == 0)
        inquiry.outcome = {&device_for(runtime, inquiry.name, answer.reply), answer.reply};
}

void explain_if_user_has_changed() {
    static std::atomic<bool> explained = false;
    if (::getauxval(AT_EUID) == ::geteuid() || explained.exchange(true)) return;
    report("this process has become user " + std::to_string(::geteuid()) +
           ", whom no link admits; add one with --group, and name its folder in " +
           abi::runtime_dir_variable);
}

}  // namespace

abi::RuntimeDir runtime_dir() {
    return abi::RuntimeDir(choices().folder.value());
}

std::vector<RunningLink> running_links(Explain explain) {
    // The connection manager calls this with its lock held, so a fork must take that lock first.
    // Fork handlers run in reverse order of installation, so this one is installed early.
    process_wide<SilentLinks>();
    const std::vector<const Device*> out_of_reach = entered_links_out_of_reach();
    const abi::RuntimeDir runtime = runtime_dir();
    const bool has_folder = is_usable(runtime, explain == Explain::trouble && out_of_reach.empty());

    // All links are asked before any is waited for, so that the silent ones share one wait.
    std::vector<Inquiry> inquiries;
    std::vector<int> sockets;
    for (const std::string& name : visible_names(runtime, out_of_reach)) {
        Inquiry& inquiry =
            inquiries.emplace_back(Inquiry{name, runtime.socket_path(name), explain});
        ask_through_entrance(inquiry, out_of_reach);
        if (!inquiry.outcome && has_folder) ask_by_path(inquiry);
        sockets.push_back(inquiry.socket.get());
    }
    const std::vector<bool> answered = abi::await_answers(sockets);

    std::vector<RunningLink> links;
    for (std::size_t i = 0; i < inquiries.size(); ++i) {
        Inquiry& inquiry = inquiries[i];
        if (answered[i]) {
            read_answer(inquiry, runtime);
        } else if (inquiry.socket) {
            take_for_silent(inquiry);
        }
        if (inquiry.outcome) links.push_back(*inquiry.outcome);
    }
    if (links.empty() && explain == Explain::trouble) explain_if_user_has_changed();
    return links;
}

}  // namespace uroce::provider
