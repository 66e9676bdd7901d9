// Netlink's messages, and the two families in which links have something to say.
#pragma once

#include <linux/netlink.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::provider::netlink {

// Reads as zeros beyond the end of `bytes`.
template <typename T>
T read_as(std::string_view bytes) {
    T value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
}

struct Request {
    nlmsghdr header;
    std::string_view body;

    bool is_dump() const { return (header.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP; }

    // Empty if there is none. The attributes begin `fixed_bytes` into the body.
    std::string_view attribute(std::uint16_t type, std::size_t fixed_bytes = 0) const {
        for (std::size_t at = fixed_bytes; at + sizeof(nlattr) <= body.size();) {
            const auto found = read_as<nlattr>(body.substr(at));
            if (found.nla_len < sizeof found) break;
            if (found.nla_type == type)
                return body.substr(at + sizeof found, found.nla_len - sizeof found);
            at += NLA_ALIGN(found.nla_len);
        }
        return {};
    }
};

struct Message {
    std::uint16_t type;
    std::string body;

    template <typename T>
    Message& append(const T& fixed) {
        body.append(reinterpret_cast<const char*>(&fixed), sizeof fixed);
        return *this;
    }

    Message& put_bytes(std::uint16_t attribute, const void* bytes, std::size_t size) {
        append(nlattr{static_cast<std::uint16_t>(sizeof(nlattr) + size), attribute});
        body.append(static_cast<const char*>(bytes), size).resize(NLA_ALIGN(body.size()));
        return *this;
    }

    template <typename T>
    Message& put(std::uint16_t attribute, const T& value) {
        return put_bytes(attribute, &value, sizeof value);
    }

    Message& put_text(std::uint16_t attribute, const std::string& text) {
        return put_bytes(attribute, text.c_str(), text.size() + 1);
    }
};

struct Answer {
    std::vector<Message> messages;
    bool is_whole = true;  // or else the kernel's part follows
    int error = 0;
};

// These return nothing for a request that is the kernel's alone.
std::optional<Answer> answer_about_routes(const Request& request);
std::optional<Answer> answer_about_devices(const Request& request, bool kernel_has_rdma);

}  // namespace uroce::provider::netlink
