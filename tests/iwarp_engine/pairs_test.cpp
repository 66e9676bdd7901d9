// Two engines carry out random requests both ways, over pipes that take and give bytes at random.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/iwarp_engine/support/script.hpp"

namespace uroce::iwarp::test {
namespace {

constexpr std::uint32_t depth = 8, most_requests = 24;

// What a completion must say, and what memory must hold by then.
struct Due {
    std::uint64_t id;
    abi::CompletionOpcode opcode;
    std::uint32_t length;
    std::uint32_t immediate = 0;
    const Buffer* buffer = nullptr;
    Data content;
};

// A buffer, of which a list names some parts, with gaps between them.
struct Scattered {
    // What the buffer holds once those bytes are in the parts, if it held zeros.
    Data holding(Bytes bytes) const {
        Data content(buffer->bytes.size());
        for (const abi::Sge& sge : sges) {
            const std::size_t count = std::min<std::size_t>(sge.length, bytes.size());
            std::copy_n(bytes.begin(), count, content.data() + (sge.address - buffer->address()));
            bytes = bytes.subspan(count);
        }
        return content;
    }

    Buffer* buffer;
    std::vector<abi::Sge> sges;
};

struct Party {
    Party(Random& choices, const Terms& terms)
        : random(choices),
          srq(random.chance(0.3) ? &node.make_srq(depth) : nullptr),
          end(node.connect({terms, random.one_of({0U, 537U, 1448U, 65483U}), depth, 64, srq})),
          word(make_buffer(Data(8))),
          pipe_bytes(random.one_of({100U, 5000U, 1U << 20})) {}

    Buffer& make_buffer(Data content) {
        return node.make_buffer(std::move(content), {static_cast<Reach>(random.below(3))});
    }

    Scattered scatter(std::uint32_t length) {
        Scattered parts{&make_buffer(Data(length + 3 * most_sges))};
        std::uint32_t at = 0;
        for (std::uint32_t left = random.between(1, most_sges); left != 0; --left) {
            const std::uint32_t bytes = left == 1 ? length : random.below(length + 1);
            at += random.below(4);
            parts.sges.push_back(parts.buffer->sge(at, bytes));
            at += bytes;
            length -= bytes;
        }
        return parts;
    }

    void take_a_step(Party& peer) {
        WorkProducer& receive_ring = srq != nullptr ? *srq : end.receives;
        while (random.chance(0.5) && !requests.empty() && end.post(requests.front()))
            requests.pop_front();
        while (random.chance(0.5) && !receives.empty() &&
               receive_ring.post_receive(receives.front().id, receives.front().sges))
            receives.pop_front();
        node.engine.try_again(end, {});

        if (node.engine.next_to_transmit() != nullptr && random.chance(0.7))
            written = std::move(written) + end.transmit();
        if (end.awaits_tcp && written.size() - read_bytes <= pipe_bytes) end.note_taken();
        const std::size_t ready = std::min(peer.written.size() - peer.read_bytes, peer.pipe_bytes);
        peer.read_bytes += end.feed(
            Bytes(peer.written)
                .subspan(peer.read_bytes, random.chance(0.5) ? ready : random.below(ready + 1)));

        check(end.send_cq, sends_due);
        check(end.receive_cq, receives_due);
        RC_ASSERT(end.is_open());
    }

    static void check(Cq& cq, std::deque<Due>& queue) {
        for (const abi::Completion& done : cq.drain()) {
            RC_ASSERT(!queue.empty());
            const Due& due = queue.front();
            RC_ASSERT(done.id == due.id && done.status == Status::success &&
                      done.opcode == due.opcode && done.length == due.length &&
                      done.immediate == due.immediate);
            if (due.buffer != nullptr) RC_ASSERT(bool(due.buffer->bytes == due.content));
            queue.pop_front();
        }
    }

    bool is_done() const { return requests.empty() && sends_due.empty() && receives_due.empty(); }

    Random& random;
    Node node;
    Srq* srq;
    End& end;
    Buffer& word;  // for the peer's atomics
    std::uint64_t word_value = 0;
    std::deque<Work> requests, receives;
    std::deque<Due> sends_due, receives_due;
    std::vector<std::pair<const Buffer*, Data>> final_contents;
    Data written;
    std::size_t read_bytes = 0;  // of those, by the peer
    const std::size_t pipe_bytes;
};

// Makes up one party's requests, and notes what must come of each.
class Planner {
public:
    Planner(Party& from, Party& to) : from_(from), to_(to), random_(from.random) {}

    void plan() {
        for (std::uint32_t left = random_.below(most_requests); left != 0; --left) {
            const Data bytes = any_bytes();
            const std::uint32_t kind = random_.below(5);
            if (kind == 0) send(with_source(bytes), bytes);
            if (kind == 1) write(with_source(bytes), bytes);
            if (kind == 2) read(to_.make_buffer(bytes), bytes);
            if (kind == 3) change_word();
            // Only the fence makes this send back what the READ brings.
            if (kind == 4)
                send({.sges = read(to_.make_buffer(bytes), bytes), .flags = abi::send_flag::fence},
                     bytes);
        }
        // Its completion shows that all the others have been carried out.
        send({}, {});
    }

private:
    using Done = abi::CompletionOpcode;

    Data any_bytes() {
        const bool overfills_batch =
            std::min(from_.pipe_bytes, to_.pipe_bytes) > 100 && random_.chance(0.02);
        const std::uint32_t most = overfills_batch ? 400'000 : random_.one_of({4U, 300U, 5000U});
        return pattern(random_.below(most), random_.below(251));
    }

    Work with_source(const Data& bytes) {
        Work work{.flags = random_.one_of<std::uint8_t>({0, abi::send_flag::signalled})};
        if (bytes.size() <= most_inline_bytes && random_.chance(0.3)) {
            work.inline_data = bytes;
        } else {
            const Scattered source = from_.scatter(length_of(bytes));
            std::ranges::copy(source.holding(bytes), source.buffer->bytes.begin());
            work.sges = source.sges;
        }
        return work;
    }

    void send(const Work& work, const Data& bytes) {
        const Scattered sink = to_.scatter(length_of(bytes) + random_.below(3));
        receive(sink.sges,
                {0, Done::receive, length_of(bytes), 0, sink.buffer, sink.holding(bytes)});
        request(work, {0, Done::send, length_of(bytes)});
    }

    void write(Work work, const Data& bytes) {
        Buffer& sink = to_.make_buffer(Data(bytes.size() + 2));
        const Data content = Data(1) + bytes + Data(1);
        to_.final_contents.emplace_back(&sink, content);
        work.opcode = random_.one_of({WorkOpcode::write, WorkOpcode::write_with_immediate});
        work.remote = sink.remote(1);
        work.immediate = random_.below(UINT32_MAX);
        if (work.opcode == WorkOpcode::write_with_immediate)
            receive({}, {0, Done::receive_write_immediate, length_of(bytes), work.immediate, &sink,
                         content});
        request(work, {0, Done::write, length_of(bytes)});
        if (random_.chance(0.3)) read(sink, content);
    }

    std::vector<abi::Sge> read(const Buffer& source, const Data& bytes) {
        return ask({.opcode = WorkOpcode::read, .remote = source.remote()}, Done::read, bytes);
    }

    void change_word() {
        const std::uint64_t old = to_.word_value;
        const bool adds = random_.chance(0.5);
        Work work{.opcode = adds ? WorkOpcode::fetch_add : WorkOpcode::compare_swap,
                  .remote = to_.word.remote()};
        work.remote.compare_or_add = random_.one_of({old, random_.bits()});
        work.remote.swap = random_.bits();
        if (adds) to_.word_value += work.remote.compare_or_add;
        if (!adds && work.remote.compare_or_add == old) to_.word_value = work.remote.swap;
        ask(work, adds ? Done::fetch_add : Done::compare_swap, std::as_bytes(std::span(&old, 1)));
    }

    std::vector<abi::Sge> ask(Work work, Done opcode, Bytes answer) {
        const Scattered sink = from_.scatter(length_of(answer));
        work.sges = sink.sges;
        request(work, {0, opcode, length_of(answer), 0, sink.buffer, sink.holding(answer)});
        return sink.sges;
    }

    void request(Work work, Due due) {
        work.id = due.id = ++last_id_;
        if ((work.flags & abi::send_flag::signalled) != 0)
            from_.sends_due.push_back(std::move(due));
        from_.requests.push_back(std::move(work));
    }

    void receive(const std::vector<abi::Sge>& sges, Due due) {
        due.id = ++last_id_;
        to_.receives.push_back({.id = due.id, .sges = sges});
        to_.receives_due.push_back(std::move(due));
    }

    static std::uint32_t length_of(Bytes bytes) { return static_cast<std::uint32_t>(bytes.size()); }

    Party& from_;
    Party& to_;
    Random& random_;
    std::uint64_t last_id_ = 0;
};

RC_GTEST_PROP(Pairs, CarryEveryByteAndCompleteInOrder, ()) {
    Random random(
        *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>())));
    const auto any_depths = [&]() -> abi::CmParameters {
        return {.responder_resources = random.one_of<std::uint8_t>({1, 2, 16}),
                .initiator_depth = random.one_of<std::uint8_t>({1, 2, 16})};
    };
    Greeting request = request_for(any_depths(), random.chance(0.5));
    if (random.chance(0.5)) ask_for_peer_to_peer(request);
    request.long_fpdus = random.chance(0.3);
    const Acceptance acceptance = accept(request, any_depths(), random.chance(0.5));
    Party client(random, std::get<Terms>(conclude(request, acceptance.reply)));
    Party server(random, acceptance.terms);
    Planner(client, server).plan();
    Planner(server, client).plan();

    for (unsigned steps = 0; !client.is_done() || !server.is_done(); ++steps) {
        RC_ASSERT(steps < 100'000U);
        client.take_a_step(server);
        server.take_a_step(client);
    }
    for (const Party* party : {&client, &server}) {
        for (const auto& [buffer, content] : party->final_contents)
            RC_ASSERT(bool(buffer->bytes == content));
        RC_ASSERT(wire::load<std::uint64_t>(party->word.bytes.data()) == party->word_value);
        RC_ASSERT(party->end.events.empty());
        RC_ASSERT(segments_in(party->written, acceptance.terms.crc).size() ==
                  party->node.engine.counters().port_xmit_packets);
    }
}

}  // namespace
}  // namespace uroce::iwarp::test
