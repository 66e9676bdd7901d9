#include "cli/link/view.hpp"

#include <sys/file.h>

#include <iostream>
#include <sstream>
#include <thread>

#include "cli/link/connection.hpp"
#include "cli/link/launcher.hpp"
#include "common/base/text.hpp"
#include "host_abi/beacons.hpp"
#include "host_abi/heir_marks.hpp"

namespace uroce::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* default_link = "uroce0";
constexpr const char* lid_link = "uroce0-lid";
constexpr const char* iwarp_link = abi::automatic_iwarp_link;

LinkRequest automatic_request(const std::string& name) {
    LinkRequest request{.name = name, .lid = name == lid_link, .leave_when_unused = true};
    if (name == iwarp_link)
        request.values.push_back({"transport", name_of(abi::TransportKind::iwarp)});
    return request;
}

// False if the link has gone.
bool keep(const LinkConnection& link, Hold hold) {
    if (hold == Hold::while_we_live) {
        if (is_automatic_link(link.name())) {
            if (const auto info = link.ask(abi::DescribeLink{})) abi::HeirMark(info->reply).wear();
        }
        return link.hold_while_alive(::getpid());
    }
    // A link that holds itself never leaves. If we cannot name its process, init will do.
    return link.hold_while_alive(link.pid() != 0 ? link.pid() : 1);
}

bool keep_if_running(const std::string& name, Hold hold) {
    const std::optional<LinkConnection> link = LinkConnection::find(name);
    return link && keep(*link, hold);
}

// Retries, since the link may be just leaving, or another command may be just starting it.
void keep_or_start(const std::string& name, Hold hold, Session session) {
    const abi::RuntimeDir runtime = prepared_runtime_dir();
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!keep_if_running(name, hold)) {
        if (std::chrono::steady_clock::now() > deadline) {
            throw Failure("link " + name + " neither answers nor gives up its name; see " +
                          runtime.log_path(name));
        }
        // Taking turns saves a crowd of commands from each loading a uroced that cannot win.
        const UniqueFd turn(::open(runtime.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        const bool must_wait = ::flock(turn.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (must_wait || !start_link(automatic_request(name), session)) {
            std::this_thread::sleep_for(20ms);
        }
    }
}

// The links of an enclosing `uroce run`, less those that are known to be of another transport.
std::vector<std::string> inherited_links(std::optional<abi::TransportKind> transport) {
    const char* variable = std::getenv(abi::links_variable);
    std::istringstream list(variable != nullptr ? variable : "");
    std::vector<std::string> names;
    for (std::string name; std::getline(list, name, ',');) names.push_back(name);
    if (!transport) return names;
    std::erase_if(names, [&](const std::string& name) {
        if (is_automatic_link(name))
            return (name == iwarp_link) != (transport == abi::TransportKind::iwarp);
        return LinkConnection::open(name).transport() != transport;
    });
    return names;
}

// By the options or else by an enclosing `uroce run`; each once, in order.
std::vector<std::string> links_asked_for(const ViewOptions& options) {
    if (options.lid) return {lid_link};
    const std::vector<std::string> asked =
        options.links.empty() ? inherited_links(options.transport) : options.links;
    std::vector<std::string> names;
    for (const std::string& name : asked) {
        if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    }
    return names;
}

void show_named_links(View& view, Hold hold, Session session) {
    for (const std::string& name : view.links) {
        if (is_automatic_link(name)) {
            keep_or_start(name, hold, session);
        } else if (!keep_if_running(name, hold)) {
            throw unknown_link(name);
        }
    }
    view.variables[abi::links_variable] = comma_separated(view.links);
}

// A link is trusted with its programs' memory, so only one in a folder of root's is pointed to.
void point_to_links_elsewhere() {
    for (const std::filesystem::path& socket : abi::find_beacons()) {
        const std::string folder = socket.parent_path(), name = socket.stem();
        struct stat status {};
        if (::lstat(folder.c_str(), &status) != 0 || status.st_uid != 0 ||
            !S_ISDIR(status.st_mode) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
            !abi::is_link_name(name)) {
            continue;
        }
        const bool admits_us = ::faccessat(AT_FDCWD, socket.c_str(), W_OK, AT_EACCESS) == 0;
        std::cerr << "uroce: using a loopback link, which reaches only this machine. Root's link "
                  << name << " is in " << printable(folder) << "; "
                  << (admits_us ? "to use it, set " + std::string(abi::runtime_dir_variable) + '=' +
                                      printable(folder)
                                : "use sudo, or have it added with --group and a folder that you "
                                  "may enter (see `man uroce-link-add`)")
                  << '\n';
    }
}

// Lists them only to hide another transport, another command's LID link, or a link that
// the program would wait for in its turn. Otherwise links that start later show too.
void show_running_links(View& view, const ViewOptions& options, Hold hold) {
    const std::string automatic =
        options.transport == abi::TransportKind::iwarp ? iwarp_link : default_link;
    std::vector<std::string> names = LinkConnection::running_names();
    if (automatic != iwarp_link) std::erase(names, iwarp_link);
    bool must_list = std::erase(names, lid_link) != 0 || options.transport ||
                     std::getenv(abi::links_variable) != nullptr;
    const std::vector<LinkConnection> links = LinkConnection::find_all(names);
    // A loopback link in their place would only hide the trouble.
    if (!links.empty() && std::ranges::none_of(links, &LinkConnection::answers))
        throw links.front().silence();
    for (const LinkConnection& link : links) {
        if (!link.answers()) {
            std::cerr << "uroce: leaving out link " << link.name() << ", which does not answer\n";
            must_list = true;
        } else if ((!options.transport || link.transport() == options.transport) &&
                   keep(link, hold)) {
            view.links.push_back(link.name());
        }
    }
    if (view.links.empty())
        keep_or_start(view.links.emplace_back(automatic), hold, options.session);
    if (view.links == std::vector<std::string>{default_link}) point_to_links_elsewhere();
    if (must_list) view.variables[abi::links_variable] = comma_separated(view.links);
}

void check_transports(const std::vector<std::string>& names, abi::TransportKind wanted) {
    for (const LinkConnection& link : LinkConnection::find_all(names)) {
        if (const auto found = link.transport(); found && found != wanted) {
            throw Failure("link " + link.name() + " has the transport " + name_of(*found) +
                          ", which --transport " + name_of(wanted) + " rules out");
        }
    }
}

}  // namespace

View open_view(const ViewOptions& options, Hold hold) {
    View view{links_asked_for(options), loader_variables(!options.no_preload)};
    if (view.links.empty()) {
        show_running_links(view, options, hold);
    } else {
        show_named_links(view, hold, options.session);
    }
    if (options.transport) check_transports(view.links, *options.transport);
    if (std::getenv(abi::runtime_dir_variable) != nullptr) {
        view.variables[abi::runtime_dir_variable] = absolute_path(abi::RuntimeDir().path());
    }
    return view;
}

bool is_automatic_link(const std::string& name) {
    return name == default_link || name == lid_link || name == iwarp_link;
}

}  // namespace uroce::cli
