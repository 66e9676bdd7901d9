// A TCP connection once its greetings are over, and the QP that it serves.
#pragma once

#include <deque>
#include <variant>

#include "iwarp_engine/negotiation.hpp"
#include "iwarp_engine/wire/messages.hpp"
#include "verbs_core/verbs.hpp"

namespace uroce::iwarp {

struct Stream;

struct IwarpQp final : QueuePair {
    using QueuePair::QueuePair;

    abi::QpAttributes query() const override {
        abi::QpAttributes result = attributes;
        result.current_state = state();
        return result;
    }

    Stream* stream = nullptr;  // exactly while the QP is in RTS
    // These outlive the stream, for `uroce stat`.
    Gid own_address{};
    abi::QpStream connection{};
    abi::QpCounters counters;
};

inline IwarpQp& as_iwarp(QueuePair& qp) {
    return static_cast<IwarpQp&>(qp);
}

struct StreamSetup {
    Terms terms;
    abi::CmAddress own;
    abi::CmAddress peer;
    std::uint32_t tcp_segment_bytes;
};

// The program's requests, from the oldest that has not completed.
struct Requests {
    struct Written {
        SendSummary summary;
        std::uint32_t sequence;  // of its message, if that awaits an answer
    };

    std::deque<Written> written;
    std::size_t taken_by_tcp = 0;      // of those
    std::uint32_t unanswered = 0;      // of those
    std::uint32_t answered_bytes = 0;  // of the oldest READ
    // The one after them, while only a part of it has been written.
    std::optional<SendWork> begun;
    std::uint32_t begun_bytes = 0;
    // The one after them cannot be carried out. It completes in its turn, and ends the stream.
    Status failure = Status::success;
};

// What the peer's requests have left to do.
struct Responses {
    struct Read {
        ReadRequest rest;
        std::uint32_t sequence;
        bool begun = false;
    };

    std::deque<std::variant<Read, AtomicResponse>> owed;
    std::uint32_t received_bytes = 0;    // of the Send that is arriving
    std::uint32_t written_bytes = 0;     // of the Write that is arriving
    std::uint32_t last_write_bytes = 0;  // which immediate data reports, if it comes next
};

// The host owns it. Its link is its place among the streams that have something to send, and then
// among those that have ended.
struct Stream : ListLink {
    // Nothing more is read from a stream whose next message cannot be taken yet.
    struct Wait {
        enum class Reason : std::uint8_t { receive, earlier_reads } reason;
        Time until;
    };

    bool is_open() const { return qp != nullptr; }

    IwarpQp* qp = nullptr;
    Terms terms{};
    std::uint32_t fpdu_bytes = 0;  // the most that it sends in one
    std::array<std::uint32_t, queue_count> sent_messages{};
    std::array<std::uint32_t, queue_count> received_messages{};
    Requests requests;
    Responses responses;
    bool requests_are_due = false;  // since responses filled the last batch
    bool awaits_tcp = false;        // to take what was last written
    bool has_more = false;          // to write after that
    bool has_heard = false;
    std::optional<Wait> wait;
    bool waited_in_vain = false;      // for the next FPDU, which so must wait no more
    std::vector<std::byte> unread;    // see intake.hpp
    std::vector<std::byte> farewell;  // the Terminate that a stream may end with
};

// A READ's response is placed by its request's own list, so the peer is given no real key for it.
inline Key sink_key_for(std::uint32_t sequence) {
    return Key{sequence | 1U << 31};
}

}  // namespace uroce::iwarp
