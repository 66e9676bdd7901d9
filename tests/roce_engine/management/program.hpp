// A program, as a connection manager sees it: one session, one channel, and its requests.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "roce_engine/management/manager.hpp"

namespace uroce::cm::test {

using abi::CmEvent;
using abi::Handle;
using Type = abi::CmEventType;
using Types = std::vector<Type>;
using Space = abi::CmPortSpace;

inline Gid ip(std::string_view text) {
    return parse_link_address(text).value().gid;
}

inline const Gid any_ipv6 = {};

inline abi::CmParameters with_text(std::string_view text, abi::CmParameters parameters = {}) {
    std::ranges::copy(text, parameters.private_data.begin());
    parameters.private_bytes = static_cast<std::uint8_t>(text.size());
    return parameters;
}

inline std::string text_of(const CmEvent& event) {
    const auto& data = event.parameters.private_data;
    const auto end = data.begin() + event.parameters.private_bytes;
    return {data.begin(), std::find(data.begin(), end, 0)};
}

class Program {
public:
    Program(Manager& manager, const Time& now)
        : manager_(manager), now_(now), session_(manager.open_session()) {
        channel = must(abi::CmCreateChannel{}).handle;
    }

    template <typename Request>
    Outcome<typename Request::Reply> attempt(const Request& request) {
        return manager_.call(session_, request, now_);
    }

    template <typename Request>
    int error_of(const Request& request) {
        return attempt(request).error;
    }

    template <typename Request>
    typename Request::Reply must(const Request& request) {
        const auto outcome = attempt(request);
        EXPECT_EQ(outcome.error, 0) << "operation " << static_cast<int>(Request::operation);
        return outcome.reply;
    }

    abi::CmBind binding(const abi::CmAddress& address, abi::QpType type = abi::QpType::rc,
                        const abi::CmOptions& options = {}) const {
        const Space space = type == abi::QpType::rc   ? Space::tcp
                            : type == abi::QpType::ud ? Space::udp
                                                      : Space::ib;
        return {channel, space, type, options, address};
    }

    Handle listen(const abi::CmAddress& address, abi::QpType type = abi::QpType::rc,
                  std::uint32_t backlog = 0) {
        const Handle id = must(binding(address, type)).id;
        must(abi::CmListen{id, backlog});
        return id;
    }

    // An id that is ready to connect, to a neighbour that is known.
    Handle route(const abi::CmAddress& source, const abi::CmAddress& destination,
                 abi::QpType type = abi::QpType::rc, const abi::CmOptions& options = {}) {
        const Handle id = must(binding(source, type, options)).id;
        must(abi::CmResolveAddress{id, source.ip, destination, 2000});
        expect(Type::address_resolved);
        must(abi::CmResolveRoute{id});
        expect(Type::route_resolved);
        return id;
    }

    std::optional<CmEvent> take() {
        const auto taken = attempt(abi::CmTakeEvent{channel});
        return taken.error == 0 ? std::optional(taken.reply) : std::nullopt;
    }

    CmEvent expect(Type type, int status = 0) {
        const CmEvent event = take().value_or(CmEvent{Type::device_removal});
        EXPECT_EQ(event.type, type);
        EXPECT_EQ(event.status, status);
        return event;
    }

    Types take_all() {
        Types types;
        while (const auto event = take()) types.push_back(event->type);
        return types;
    }

    void die() { manager_.close_session(session_, now_); }

    Handle channel;

private:
    Manager& manager_;
    const Time& now_;
    Manager::SessionId session_;
};

}  // namespace uroce::cm::test
