#include "cli/link/connection.hpp"

#include <fmt/format.h>

#include "cli/system/process.hpp"
#include "common/os/sockets.hpp"

namespace uroce::cli {

abi::RuntimeDir prepared_runtime_dir() {
    abi::RuntimeDir folder;
    if (const std::string complaint = folder.prepare(); !complaint.empty())
        throw Failure(complaint);
    return folder;
}

void check_link_name(const std::string& name) {
    if (abi::is_link_name(name)) return;
    throw Failure("'" + name + "' cannot name a link; use up to " +
                  std::to_string(abi::max_link_name_length) +
                  " letters, digits, '_', '-' and '.', starting with a letter or digit");
}

Failure unknown_link(const std::string& name) {
    const std::vector<std::string> names = LinkConnection::running_names();
    return Failure(fmt::format(
        "no link named {0} runs in {1} ({2}); start it with `uroce link add {0}`", name,
        abi::RuntimeDir().path(),
        names.empty() ? "none does" : fmt::format("running: {}", fmt::join(names, ", "))));
}

std::optional<LinkConnection> LinkConnection::connect(const std::string& name) {
    check_link_name(name);
    // Without blocking, since the backlog of a stopped link fills up.
    UniqueFd socket = abi::connect_to_link(prepared_runtime_dir().socket_path(name), SOCK_NONBLOCK);
    if (!socket) {
        if (errno == ENOENT || errno == ECONNREFUSED) return std::nullopt;
        if (errno == EAGAIN) return LinkConnection(name, {});
        if (errno == EPERM) {
            throw Failure("link " + name +
                          " is run by a user who is not you, root or the owner of " +
                          abi::RuntimeDir().path() + ", and could read your programs' memory");
        }
        if (errno == EACCES) {
            throw Failure("link " + name + " in " + abi::RuntimeDir().path() +
                          " is another user's, who can admit you with `uroce link add --group`");
        }
        const int error = errno;
        throw system_failure("cannot reach link " + name + " in " + abi::RuntimeDir().path(),
                             error);
    }
    ::fcntl(socket.get(), F_SETFL, 0);
    return LinkConnection(name, std::move(socket));
}

std::vector<LinkConnection> LinkConnection::find_all(const std::vector<std::string>& names) {
    // Later requests have another serial, and so skip this one's answer.
    constexpr std::uint64_t greeting_serial = 1;
    std::vector<LinkConnection> links;
    std::vector<int> sockets;
    for (const std::string& name : names) {
        std::optional<LinkConnection> link = connect(name);
        if (!link) continue;
        abi::send_request(link->socket(), abi::DescribeLink{}, {}, greeting_serial);
        sockets.push_back(link->socket());
        links.push_back(std::move(*link));
    }
    const std::vector<bool> answered = abi::await_answers(sockets);
    for (std::size_t i = 0; i < links.size(); ++i) links[i].answers_ = answered[i];
    return links;
}

std::optional<LinkConnection> LinkConnection::find(const std::string& name) {
    std::vector<LinkConnection> links = find_all({name});
    return links.empty() ? std::nullopt : std::optional(std::move(links.front()));
}

LinkConnection LinkConnection::open(const std::string& name) {
    std::optional<LinkConnection> link = find(name);
    if (!link) throw unknown_link(name);
    return std::move(*link);
}

std::vector<LinkConnection> LinkConnection::all() {
    return find_all(prepared_runtime_dir().link_names());
}

std::vector<std::string> LinkConnection::running_names() {
    std::vector<std::string> names = prepared_runtime_dir().link_names();
    std::erase_if(names, [](const std::string& name) { return !connect(name); });
    return names;
}

pid_t LinkConnection::pid() const {
    if (!socket_) {
        const UniqueFd file(
            ::open(abi::RuntimeDir().lock_path(name_).c_str(), O_RDONLY | O_CLOEXEC));
        struct flock lock {
            .l_type = F_RDLCK
        };
        ::fcntl(file.get(), F_GETLK, &lock);
        return std::max(lock.l_pid, 0);
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    ::getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
}

Failure LinkConnection::silence() const {
    return Failure("link " + name_ + " does not answer; if its process is stopped, continue it, " +
                   "or end it with `uroce link del " + name_ + "`");
}

void LinkConnection::begin_request(std::chrono::milliseconds patience) const {
    if (!answers_) throw silence();
    const timeval timeout{patience.count() / 1000, patience.count() % 1000 * 1000};
    try_option(socket_, SOL_SOCKET, SO_RCVTIMEO, timeout);
}

// False if the link has gone.
bool LinkConnection::succeeded(int error, const std::string& explanation) const {
    if (error == 0) return true;
    if (abi::means_link_has_gone(error)) return false;
    if (!explanation.empty()) {
        const std::string subject = "link " + name_;
        throw Failure(explanation.starts_with(subject + ' ') ? explanation
                                                             : subject + ": " + explanation);
    }
    if (error == EAGAIN) throw silence();
    throw system_failure("link " + name_ + " refused a request", error);
}

std::string LinkConnection::read_attachment(const std::vector<UniqueFd>& fds) const {
    if (fds.empty()) throw Failure("link " + name_ + " sent no report");
    ::lseek(fds.front().get(), 0, SEEK_SET);
    return read_to_end(fds.front().get(), long_patience).value_or("");
}

std::optional<std::vector<abi::QpRecord>> LinkConnection::qps(const abi::ListQps& filter) const {
    const auto answer = ask(filter, {}, long_patience);
    if (!answer) return std::nullopt;
    if (answer->reply.records == 0) return std::vector<abi::QpRecord>{};
    const std::string bytes = read_attachment(answer->fds);
    if (bytes.size() != answer->reply.records * sizeof(abi::QpRecord))
        throw Failure("link " + name_ + " sent a list of QPs of the wrong size");
    std::vector<abi::QpRecord> records(answer->reply.records);
    std::memcpy(records.data(), bytes.data(), bytes.size());
    return records;
}

bool LinkConnection::hold_while_alive(pid_t holder) const {
    const UniqueFd process = open_pidfd(holder);
    if (!process && errno == ESRCH) return false;
    if (!process) throw system_failure("pidfd_open, which needs Linux 5.3 or later, failed");
    return ask(abi::HoldLink{}, std::array{process.get()}).has_value();
}

std::optional<abi::TransportKind> LinkConnection::transport() const {
    const auto answer = ask(abi::DescribeLink{});
    return answer ? std::optional(answer->reply.transport) : std::nullopt;
}

void require_roce(const LinkConnection& link, const std::string& command, const char* instead) {
    if (link.transport() != abi::TransportKind::iwarp) return;
    throw Failure(fmt::format("link {} is an iWARP link, and `uroce {}` is only for RoCE; {}",
                              link.name(), command, instead));
}

}  // namespace uroce::cli
