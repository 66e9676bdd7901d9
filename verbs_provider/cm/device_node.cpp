// Stands in for /dev/infiniband/rdma_cm, below the stock librdmacm.
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <csignal>
#include <cstdio>
#include <mutex>

#include "verbs_provider/attach/imports.hpp"
#include "verbs_provider/cm/commands.hpp"
#include "verbs_provider/cm/kernel_structs.hpp"

namespace uroce::provider {
namespace {

constexpr std::string_view node_path = "/dev/infiniband/rdma_cm";

struct Node {
    std::mutex mutex;
    cm::Commands commands;
};

// Never destroyed: threads may still wait for events while the program exits.
Node& node() {
    static Node& instance = *[] {
        auto* created = new Node;
        ::pthread_atfork(
            [] {
                node().mutex.lock();
                node().commands.before_fork();
            },
            [] {
                node().commands.after_fork_in_parent();
                node().mutex.unlock();
            },
            [] {
                node().commands.after_fork_in_child();
                node().mutex.unlock();
            });
        return created;
    }();
    return instance;
}

template <typename Action>
int attempt_locked(Action&& action) {
    return attempt([&] {
        const std::lock_guard lock(node().mutex);
        action(node().commands);
    });
}

std::shared_ptr<cm::Channel> channel_at(int fd) {
    return node().commands.channel(fd);
}

// The signals that this thread takes, by whether their handlers have SA_RESTART.
struct Handlers {
    explicit Handlers(const sigset_t& blocked) {
        for (int number = 1; number < NSIG; ++number) {
            struct sigaction action {};
            const bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                                  number == SIGFPE || number == SIGABRT;
            if (is_fault || ::sigismember(&blocked, number) == 1 ||
                ::sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_DFL ||
                action.sa_handler == SIG_IGN) {
                continue;
            }
            if ((action.sa_flags & SA_RESTART) != 0) {
                ::sigaddset(&restarting, number);
                any_restarts = true;
            } else {
                any_interrupts = true;
            }
        }
    }

    sigset_t restarting{};
    bool any_restarts = false;
    bool any_interrupts = false;
};

// Returns an errno, or 0. This is a cancellation point, so no lock may be held.
//
// The kernel restarts its wait after a handler that has SA_RESTART, and poll never does, nor says
// which signal came. So in a program with both kinds of handler, those that restart are held back
// and watched for, and run once the poll has ended without an error.
int wait_until_readable(int fd) {
    const int flags = ::fcntl(fd, F_GETFL);
    if (flags >= 0 && (flags & O_NONBLOCK) != 0) return EAGAIN;
    sigset_t blocked{};
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    const Handlers handlers(blocked);
    const UniqueFd held_back(handlers.any_restarts && handlers.any_interrupts
                                 ? ::signalfd(-1, &handlers.restarting, SFD_CLOEXEC)
                                 : -1);
    if (held_back) ::sigorset(&blocked, &blocked, &handlers.restarting);
    std::array<pollfd, 2> watched{{{fd, POLLIN, 0}, {held_back.get(), POLLIN, 0}}};
    if (::ppoll(watched.data(), watched.size(), nullptr, &blocked) >= 0) return 0;
    const int error = errno;
    // The handler may have been installed during the wait.
    return error == EINTR && !handlers.any_interrupts && !Handlers(blocked).any_interrupts ? 0
                                                                                           : error;
}

ssize_t write_command(int fd, const void* data, std::size_t size) {
    const std::shared_ptr<cm::Channel> channel = channel_at(fd);
    if (!channel) return ::write(fd, data, size);
    for (;;) {
        bool done = false;
        int watched = -1;
        int error = attempt_locked([&](cm::Commands& commands) {
            // Programs destroy a channel under the thread that waits on it. With the kernel that
            // thread then waits for ever, and so it does here, by polling no descriptor.
            if (channel->closed()) return;
            watched = fd;
            done = commands.execute(channel, {static_cast<const std::byte*>(data), size});
        });
        if (done) return static_cast<ssize_t>(size);
        if (error == 0) error = wait_until_readable(watched);
        if (error != 0) {
            errno = error;
            return -1;
        }
    }
}

// A caller that creates no file passes no mode, and the kernel then ignores what stands for it.
int open_node(const char* path, int flags, mode_t mode) {
    if (path == node_path) {
        int fd = -1;
        attempt_locked([&](cm::Commands& commands) { fd = commands.open_channel(); });
        return fd;
    }
    return ::open(path, flags, mode);
}

// Where the kernel has a CM, librdmacm has asked it for the device number, and checks.
// It is read once, at the start, since /sys may be gone after a chroot.
dev_t kernel_device_number() {
    static const dev_t number = [] {
        const UniqueFd file(::open("/sys/class/misc/rdma_cm/dev", O_RDONLY | O_CLOEXEC));
        std::array<char, 32> text{};
        unsigned major = 0;
        unsigned minor = 0;
        const bool found = file && ::read(file.get(), text.data(), text.size() - 1) > 0 &&
                           std::sscanf(text.data(), "%u:%u", &major, &minor) == 2;
        return found ? makedev(major, minor) : 0;
    }();
    return number;
}

int stat_node(int fd, struct stat* status) {
    const int result = ::fstat(fd, status);
    if (result == 0 && channel_at(fd)) {
        status->st_mode = S_IFCHR | DEFFILEMODE;
        status->st_rdev = kernel_device_number();
    }
    return result;
}

// A librdmacm built with a glibc older than 2.33 calls this in place of fstat.
int stat_node_versioned(int /*version*/, int fd, struct stat* status) {
    return stat_node(fd, status);
}

int close_node(int fd) {
    if (!channel_at(fd)) return ::close(fd);
    return minus_one_on(attempt_locked([&](cm::Commands& commands) {
        require(commands.channel(fd) != nullptr, EBADF);
        commands.close_channel(fd);
    }));
}

// With a GUID alone, librdmacm would take a restarted link for the one that it has open.
int device_index(ibv_device* device) {
    return is_ours(device) ? static_cast<int>(ours(device).index) : ::ibv_get_device_index(device);
}

// libfabric throws away an address to listen on, port and all, if it is exactly 127.0.0.1.
int look_up(const char* node, const char* service, const addrinfo* hints, addrinfo** found) {
    const int error = ::getaddrinfo(node, service, hints, found);
    if (error != 0 || hints == nullptr || (hints->ai_flags & AI_PASSIVE) == 0) return error;
    for (const addrinfo* entry = *found; entry != nullptr; entry = entry->ai_next) {
        auto* ipv4 = reinterpret_cast<sockaddr_in*>(entry->ai_addr);
        if (entry->ai_family == AF_INET && ipv4->sin_port != 0 &&
            ipv4->sin_addr.s_addr == htonl(INADDR_LOOPBACK)) {
            ipv4->sin_addr.s_addr = htonl(cm::loopback_in_disguise);
        }
    }
    return 0;
}

}  // namespace

void redirect_librdmacm() {
    kernel_device_number();
    redirect_imports("librdmacm", std::to_array<Redirection>({
                                      {"ibv_get_device_index", device_index},
                                      {"getaddrinfo", look_up},
                                      {"write", write_command},
                                      {"close", close_node},
                                      {"fstat", stat_node},
                                      {"fstat64", stat_node},
                                      {"__fxstat", stat_node_versioned},
                                      {"__fxstat64", stat_node_versioned},
                                      {"open", open_node},
                                      {"open64", open_node},
                                      {"__open_2", open_node},
                                      {"__open64_2", open_node},
                                  }));
}

}  // namespace uroce::provider
