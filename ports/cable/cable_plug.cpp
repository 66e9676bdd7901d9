#include "ports/cable/cable_plug.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "common/os/clock.hpp"
#include "common/os/errors.hpp"
#include "common/os/message_socket.hpp"
#include "common/os/shared_memory.hpp"

namespace uroce {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 2000ms;
constexpr auto retry_interval = 500ms;

// Carries the memory and both ends' eventfds, or nothing when the cable has both its ends. An end
// of another version sends one back, so that both can say what is wrong.
struct Offer {
    std::uint32_t version;
};

std::uint32_t version_in(const SocketMessage& message) {
    Offer offer{};
    std::memcpy(&offer, message.bytes.data(), std::min(message.size, sizeof offer));
    return offer.version;
}

std::string other_version(const std::string& path, std::uint32_t theirs) {
    return fmt::format(
        "the other end of {} has cable version {}, but this end has cable version {}; run both "
        "from one installation of uroce",
        path, theirs, cable::version);
}

bool is_readable(int fd, std::chrono::milliseconds timeout) {
    pollfd poller{fd, POLLIN, 0};
    return ::poll(&poller, 1, static_cast<int>(timeout.count())) > 0;
}

// Held while a role is chosen, so that two ends that start together do not both listen.
UniqueFd lock_folder_of(const std::string& path) {
    const std::size_t slash = path.rfind('/');
    const std::string folder = slash == std::string::npos ? "." : path.substr(0, slash + 1);
    UniqueFd lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!lock) throw_errno("open the cable's folder " + folder);
    for (const Time end = monotonic_now() + patience;
         ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0;) {
        if (monotonic_now() > end) throw_errno("lock the cable's folder " + folder);
        std::this_thread::sleep_for(1ms);
    }
    return lock;
}

UniqueFd make_eventfd() {
    return checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd");
}

Mapping map_cable(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0) throw_errno("measure the cable's memory");
    const auto size = static_cast<std::size_t>(status.st_size);
    Mapping memory = Mapping::shared(fd, size, 0, PROT_READ | PROT_WRITE, MAP_POPULATE);
    if (memory.size() < sizeof(cable::Layout)) throw Error(ENOMEM, "cannot map the cable's memory");
    return memory;
}

}  // namespace

CablePlug::CablePlug(EventLoop& loop, std::string path, Listener on_change)
    : loop_(loop),
      path_(std::move(path)),
      on_change_(std::move(on_change)),
      retry_(loop, [this] { lose_peer(); }) {
    take_a_role();
    if (peer_ && is_readable(peer_->fd(), patience)) receive_offer();
}

CablePlug::~CablePlug() {
    if (connection_) on_change_(nullptr);
    if (listener_) ::unlink(path_.c_str());
}

void CablePlug::take_a_role() {
    const UniqueFd lock = lock_folder_of(path_);
    struct stat status {};
    if (::stat(path_.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
        throw Error(EEXIST, path_ + " exists and is not a cable; give --cable another path");
    }
    if (UniqueFd socket = socket_at(path_, ::connect, SOCK_NONBLOCK)) {
        peer_.emplace(loop_, std::move(socket), [this] { handle_peer(); });
        return;
    }
    if (errno != ENOENT && errno != ECONNREFUSED) throw_errno("plug into the cable " + path_);
    ::unlink(path_.c_str());
    UniqueFd socket = socket_at(path_, ::bind, SOCK_NONBLOCK);
    if (!socket || ::chmod(path_.c_str(), S_IRUSR | S_IWUSR) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
        throw_errno("make the cable " + path_);
    }
    listener_.emplace(loop_, std::move(socket), [this] { handle_newcomer(); });
}

void CablePlug::handle_newcomer() {
    UniqueFd socket(::accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    const Offer offer{cable::version};
    if (peer_ && !is_readable(peer_->fd(), 0ms)) {
        send_message(socket.get(), bytes_of(offer), {});
        return;
    }
    lose_peer();
    try {
        const SharedMemory memory =
            SharedMemory::create("uroce-cable", sizeof(cable::Layout), true);
        connect({map_cable(memory.fd.get()), 0, make_eventfd(), make_eventfd()});
        peer_.emplace(loop_, std::move(socket), [this] { handle_peer(); });
        const std::array fds{memory.fd.get(), connection_->wake_peer.get(),
                             connection_->wake_us.get()};
        send_message(peer_->fd(), bytes_of(offer), {}, fds);
    } catch (const Error& error) {
        spdlog::error("{}", error.what());
        lose_peer();
    }
}

void CablePlug::handle_peer() {
    if (connection_) {  // after the offer, nothing comes but a refusal or the end
        if (SocketMessage refusal; receive_message(peer_->fd(), refusal) == 0) {
            spdlog::warn("{}", other_version(path_, version_in(refusal)));
        }
        return lose_peer();
    }
    try {
        receive_offer();
    } catch (const Error& error) {
        spdlog::warn("{}", error.what());
        peer_.reset();
        retry_.set(monotonic_now() + retry_interval);
    }
}

void CablePlug::receive_offer() {
    SocketMessage message;
    if (receive_message(peer_->fd(), message) != 0) return lose_peer();
    if (version_in(message) != cable::version) {
        send_message(peer_->fd(), bytes_of(Offer{cable::version}), {});
        throw Error(EPROTO, other_version(path_, version_in(message)));
    }
    if (message.fds.size() != 3) {
        throw Error(EBUSY, "the cable " + path_ +
                               " has both its ends plugged in; delete one of those links, or give "
                               "--cable another path");
    }
    connect(
        {map_cable(message.fds[0].get()), 1, std::move(message.fds[1]), std::move(message.fds[2])});
}

void CablePlug::connect(cable::Connection connection) {
    connection_ = std::move(connection);
    on_change_(&*connection_);
}

void CablePlug::lose_peer() {
    if (connection_) on_change_(nullptr);
    connection_.reset();
    peer_.reset();
    try {
        if (!listener_) take_a_role();
    } catch (const Error& error) {
        spdlog::warn("{}", error.what());
        retry_.set(monotonic_now() + retry_interval);
    }
}

}  // namespace uroce
