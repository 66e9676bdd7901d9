#include "cli/bench/remote.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <iostream>

#include "cli/failure.hpp"
#include "cli/system/process.hpp"
#include "common/base/text.hpp"
#include "common/net/address.hpp"
#include "common/os/sockets.hpp"

namespace uroce::cli::bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* protocol = "uroce-bench 2";
constexpr std::size_t max_line_bytes = 1 << 16;
constexpr auto answer_patience = 60s;
constexpr auto connect_patience = 10s;

// IPv4 only, as perftest's own meeting is.
sockaddr_in resolve(const std::string& host, unsigned port) {
    const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(host.c_str(), nullptr, &wanted, &found)) {
        throw Failure("cannot find an IPv4 address for " + host + ": " + ::gai_strerror(error));
    }
    sockaddr_in address = *reinterpret_cast<const sockaddr_in*>(found->ai_addr);
    ::freeaddrinfo(found);
    address.sin_port = htons(static_cast<std::uint16_t>(port));
    return address;
}

UniqueFd tcp_socket() {
    UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    try_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    try_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    try_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{connect_patience.count(), 0});
    try_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    return socket;
}

UniqueFd connect_to(const std::string& host, unsigned port) {
    const sockaddr_in address = resolve(host, port);
    UniqueFd socket = tcp_socket();
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
        return socket;
    }
    const std::string cause = std::strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
    throw Failure("cannot reach " + host + " on TCP port " + std::to_string(port) + ": " + cause +
                  "; there, first run `uroce bench --listen " + host + " --device NAME`");
}

UniqueFd accept_one(const std::string& host, unsigned port) {
    const sockaddr_in address = resolve(host, port);
    const UniqueFd listener = tcp_socket();
    const std::string place = host + ", TCP port " + std::to_string(port);
    if (!try_bind(listener, address) || ::listen(listener.get(), 1) != 0) {
        throw system_failure("cannot listen on " + place);
    }
    std::cerr << "Waiting for one client on " << place << '\n';
    await(listener.get(), POLLIN, Clock::time_point::max());
    UniqueFd client(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) throw system_failure("cannot accept a client on " + place);
    return client;
}

in_addr address_of(int socket, decltype(::getsockname) query) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    query(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return address.sin_addr;
}

unsigned number_in(Facts& message, const std::string& key, unsigned least, unsigned most) {
    const std::optional<std::uint64_t> value = whole_number(message[key]);
    if (!value || *value < least || *value > most) throw Failure(key + " is out of range");
    return static_cast<unsigned>(*value);
}

Job job_in(Facts& request) {
    Job job{find_test(request["test"]), number_in(request, "bytes", 1, max_message_bytes),
            number_in(request, "qps", 1, max_qps)};
    if (job.test == nullptr) throw Failure("there is no such test");
    if (std::ranges::count(memory::kinds, request["memory"]) == 0) {
        throw Failure("there is no such kind of memory");
    }
    job.shared_memory = request["memory"] == memory::shared;
    for (const Knob& knob : knobs) {
        job.settings.*knob.member = number_in(request, knob.name, knob.least, knob.most);
    }
    return job;
}

Facts answer(LocalHost& host, Facts& request) {
    const std::string& wish = request["request"];
    if (wish == "hello") {
        if (request["protocol"] != protocol) throw Failure("it runs another version of uroce");
        Facts reply = host.facts;
        reply.insert({{"boot_id", host.boot_id}, {"link_id", host.link_id}});
        return reply;
    }
    if (wish == "start") return {{"port", std::to_string(host.start_server(job_in(request)))}};
    if (wish == "stop") return {{"said", host.stop_server()}};
    if (wish == "reached") {
        const auto [mapped, copied] = host.reached();
        return {{"mapped", std::to_string(mapped)}, {"copied", std::to_string(copied)}};
    }
    if (wish != "cpu") throw Failure("there is no such request");
    const CpuTime time = host.cpu_time();
    return {{"machine", std::to_string(time.machine)}, {"uroced", std::to_string(time.uroced)}};
}

}  // namespace

// A failure to send shows when the answer does not come.
void Conversation::say(const Facts& message) const {
    const std::string line = to_line(message) + '\n';
    ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

std::optional<Facts> Conversation::hear(Clock::time_point deadline) {
    while (heard_.find('\n') == std::string::npos && heard_.size() < max_line_bytes) {
        if (!await(socket_.get(), POLLIN, deadline)) throw Disconnected{"the other end is silent"};
        if (!read_some(socket_.get(), heard_)) return std::nullopt;
    }
    const std::size_t end = heard_.find('\n');
    std::optional<Facts> message = from_line(heard_.substr(0, end));
    if (!message || end == std::string::npos) {
        throw Disconnected{"the other end is not `uroce bench`"};
    }
    heard_.erase(0, end + 1);
    return message;
}

std::string Conversation::peer_address() const {
    return ::inet_ntoa(address_of(socket_.get(), ::getpeername));
}

std::string Conversation::interface() const {
    const in_addr own = address_of(socket_.get(), ::getsockname);
    std::string name = "lo";
    ifaddrs* interfaces = nullptr;
    if (::getifaddrs(&interfaces) != 0) throw system_failure("cannot list the interfaces");
    for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
        if (gid_of(entry->ifa_addr) == ipv4_gid(own.s_addr)) name = entry->ifa_name;
    }
    ::freeifaddrs(interfaces);
    return name;
}

RemoteHost::RemoteHost(const std::string& host, unsigned port)
    : conversation_(connect_to(host, port)) {
    facts = ask({{"request", "hello"}, {"protocol", protocol}});
    boot_id = facts["boot_id"];
    link_id = facts["link_id"];
    facts.erase("boot_id");
    facts.erase("link_id");
}

Facts RemoteHost::ask(const Facts& request) {
    conversation_.say(request);
    std::optional<Facts> reply = conversation_.hear(Clock::now() + answer_patience);
    if (!reply) throw Disconnected{"the server has hung up"};
    if (reply->contains("error")) throw Failure("on the server, " + printable(reply->at("error")));
    return *reply;
}

unsigned RemoteHost::start_server(const Job& job) {
    Facts request{{"request", "start"},
                  {"test", std::string(job.test->name)},
                  {"bytes", std::to_string(job.bytes)},
                  {"qps", std::to_string(job.qps)},
                  {"memory", std::string(job.shared_memory ? memory::shared : memory::heap)}};
    for (const Knob& knob : knobs) request[knob.name] = std::to_string(job.settings.*knob.member);
    Facts reply = ask(request);
    return number_in(reply, "port", 1, UINT16_MAX);
}

std::string RemoteHost::stop_server() {
    return printable(ask({{"request", "stop"}})["said"]);
}

CpuTime RemoteHost::cpu_time() {
    Facts reply = ask({{"request", "cpu"}});
    return {std::atof(reply["machine"].c_str()), std::atof(reply["uroced"].c_str())};
}

Reached RemoteHost::reached() {
    Facts reply = ask({{"request", "reached"}});
    return {whole_number(reply["mapped"]).value_or(0), whole_number(reply["copied"]).value_or(0)};
}

void serve(const Options& options) {
    // Before the wait, so that a wrong device is reported at once.
    LocalHost host(options.device, options.gid_index);
    Conversation client(accept_one(options.listen, options.port));
    host.use_interface(client.interface());
    std::cerr << "Serving " << client.peer_address() << '\n';
    while (std::optional<Facts> request = client.hear(Clock::time_point::max())) {
        try {
            client.say(answer(host, *request));
        } catch (const Failure& failure) {
            std::cerr << "uroce: " << failure.what() << '\n';
            client.say({{"error", failure.what()}});
        }
    }
}

}  // namespace uroce::cli::bench
