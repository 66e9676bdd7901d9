// What tests of the stock librdmacm share. They have two links, `left` and `right`, on one cable.
#pragma once

#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

namespace uroce::test {

inline constexpr const char* left = "198.18.0.1";
inline constexpr const char* right = "198.18.0.2";
inline constexpr int patience_ms = 60'000;

struct Address {
    Address(const char* text, std::uint16_t port = 0) {
        const addrinfo hints{.ai_flags = AI_NUMERICHOST};
        addrinfo* found = nullptr;
        if (::getaddrinfo(text, std::to_string(port).c_str(), &hints, &found) != 0) std::abort();
        std::memcpy(&storage, found->ai_addr, found->ai_addrlen);
        ::freeaddrinfo(found);
    }
    operator sockaddr*() { return reinterpret_cast<sockaddr*>(&storage); }

    sockaddr_storage storage{};
};

inline int error_of(int result) {
    return result == 0 ? 0 : errno;
}

inline std::uint16_t port_of(rdma_cm_id* id) {
    return ntohs(rdma_get_src_port(id));
}

inline std::string link_of(const rdma_cm_id* id) {
    return id->verbs == nullptr ? "" : id->verbs->device->name;
}

inline std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

// A channel, which destroys its ids when it goes.
class Channel {
public:
    Channel() : raw(rdma_create_event_channel()) {
        if (raw == nullptr) throw std::system_error(errno, std::generic_category(), "no channel");
    }
    Channel(const Channel&) = delete;
    ~Channel() {
        for (rdma_cm_id* id : ids_) rdma_destroy_id(id);
        rdma_destroy_event_channel(raw);
    }

    rdma_cm_id* make() {
        EXPECT_EQ(rdma_create_id(raw, &ids_.emplace_back(), nullptr, RDMA_PS_TCP), 0);
        return ids_.back();
    }

    void destroy(rdma_cm_id* id) {
        std::erase(ids_, id);
        EXPECT_EQ(rdma_destroy_id(id), 0);
    }

    rdma_cm_id* listen(Address address) {
        rdma_cm_id* id = make();
        EXPECT_EQ(error_of(rdma_bind_addr(id, address)), 0);
        EXPECT_EQ(error_of(rdma_listen(id, 0)), 0);
        return id;
    }

    rdma_cm_id* route(Address destination, sockaddr* source = nullptr) {
        rdma_cm_id* id = make();
        EXPECT_EQ(error_of(rdma_resolve_addr(id, source, destination, patience_ms)), 0);
        expect(RDMA_CM_EVENT_ADDR_RESOLVED);
        EXPECT_EQ(error_of(rdma_resolve_route(id, patience_ms)), 0);
        expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
        return id;
    }

    bool readable(int timeout_ms = 0) const {
        pollfd watched{raw->fd, POLLIN, 0};
        return ::poll(&watched, 1, timeout_ms) == 1;
    }

    // Returns whose event it was.
    rdma_cm_id* expect(rdma_cm_event_type type, int status = 0) {
        rdma_cm_event* event = nullptr;
        if (!readable(patience_ms) || rdma_get_cm_event(raw, &event) != 0) {
            throw std::runtime_error(std::string("no ") + rdma_event_str(type));
        }
        const rdma_cm_event seen = *event;
        const auto* text = static_cast<const char*>(seen.param.conn.private_data);
        private_text = text != nullptr ? text : "";
        rdma_ack_cm_event(event);
        if (seen.event == RDMA_CM_EVENT_TIMEWAIT_EXIT) return expect(type, status);
        if (seen.event == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back(seen.id);
        EXPECT_STREQ(rdma_event_str(seen.event), rdma_event_str(type));
        EXPECT_EQ(seen.status, status);
        return seen.id;
    }

    rdma_event_channel* raw;
    std::string private_text;

private:
    std::vector<rdma_cm_id*> ids_;
};

// For ids whose QP is the program's own business. None is needed to connect.
inline rdma_conn_param offer(const char* text = "") {
    static std::uint32_t last_qpn = 0x100;
    return {.private_data = text,
            .private_data_len = static_cast<std::uint8_t>(std::strlen(text)),
            .qp_num = ++last_qpn};
}

inline void connect(rdma_cm_id* id, const char* text = "") {
    rdma_conn_param parameters = offer(text);
    EXPECT_EQ(error_of(rdma_connect(id, &parameters)), 0);
}

inline rdma_cm_id* accept_next(Channel& channel) {
    rdma_cm_id* id = channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    rdma_conn_param parameters = offer();
    EXPECT_EQ(error_of(rdma_accept(id, &parameters)), 0);
    return id;
}

inline void run_uroce(const std::string& arguments) {
    EXPECT_EQ(std::system(("\"$UROCE\" " + arguments + " >/dev/null").c_str()), 0) << arguments;
}

// Of a process or thread, as `ps` shows it.
inline char state_of(pid_t task) {
    std::string ignored;
    char state = 0;
    std::ifstream("/proc/" + std::to_string(task) + "/stat") >> ignored >> ignored >> state;
    return state;
}

// Returns the link's pid.
inline pid_t suspend_left() {
    const char* given = std::getenv("LEFT_PID");
    const pid_t link = given != nullptr ? std::stoi(given) : 0;
    if (link <= 0 || ::kill(link, SIGSTOP) != 0) throw std::runtime_error("LEFT_PID names no link");
    while (state_of(link) != 'T') std::this_thread::yield();
    return link;
}

}  // namespace uroce::test
