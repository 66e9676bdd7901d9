// A program that writes anything into its rings, at any moment, and sets its QPs to anything.
#include "tests/fuzz/engines.hpp"

namespace uroce::test {
namespace {

class Scribbler {
public:
    explicit Scribbler(Input& input) : input_(input), engines_(input), names_(engines_.names()) {
        engines_.network.filter = [](const Engine&, const Bytes& frame) {
            insist(!leaks_secret(frame), "the bystander's memory is not sent");
            return true;
        };
    }

    void run() {
        while (input_.has_more()) {
            const std::uint32_t deed = input_.below(6);
            if (deed <= 1) engines_.post_some_work();
            if (deed == 2) engines_.run_a_little();
            if (deed == 3 || deed == 4) scribble(input_.one_of(engines_.sides));
            if (deed == 5) modify(*input_.one_of(input_.one_of(engines_.sides).qps));
        }
        engines_.run_a_little();
        engines_.check_bystander(false);
    }

private:
    template <typename Header>
    void scribble_on(const abi::Ring<Header>& ring) {
        if (input_.ConsumeBool()) {
            input_.damage({ring.entry(input_.below(ring.capacity())), ring.shape().entry_bytes},
                          names_);
            return;
        }
        // Each index has a cache line to itself.
        constexpr std::size_t lines = sizeof(Header) / abi::cache_line_bytes;
        auto* header = reinterpret_cast<std::byte*>(&ring.header());
        std::byte* index = header + input_.below(lines) * abi::cache_line_bytes;
        const std::uint32_t nearby = wire::load<std::uint32_t>(index) + input_.below(17) - 8;
        wire::store(index, input_.ConsumeBool() ? nearby : input_.any<std::uint32_t>());
    }

    void scribble(Side& side) {
        Qp& qp = *input_.one_of(side.qps);
        const std::uint32_t ring = input_.below(7);
        if (ring <= 1) scribble_on(qp.sends.ring());
        if (ring == 2) scribble_on(qp.receives.ring());
        if (ring == 3) scribble_on(side.srq.ring());
        if (ring == 4) scribble_on(side.xrc_srq.ring());
        if (ring == 5) scribble_on(qp.send_cq.ring());
        if (ring == 6) scribble_on(qp.receive_cq.ring());
        side.host.engine.handle_doorbell(qp.pair, engines_.network.now());
    }

    void modify(Qp& qp) {
        abi::QpAttributes attributes = qp.pair.query();
        attributes.state = static_cast<abi::QpState>(input_.below(8));
        if (input_.ConsumeBool()) {
            attributes.path = {.destination = address_of(1)};
            attributes.destination_qpn =
                input_.ConsumeBool() ? engines_.bystanders_qpn() : input_.one_of(names_);
        }
        attributes = input_.damaged(attributes, names_);
        const std::uint32_t way = input_.below(3);
        if (way != 2) {
            qp.modify(attributes, way == 0 ? abi::qp_mask::state : input_.any<std::uint32_t>());
            return;
        }
        qp.move_to(abi::QpState::reset);
        try {
            qp.bring_up(attributes);
            if (input_.ConsumeBool()) qp.post({});
        } catch (const std::runtime_error&) {
            qp.move_to(abi::QpState::error);
        }
    }

    Input& input_;
    Engines engines_;
    std::vector<std::uint32_t> names_;
};

}  // namespace
}  // namespace uroce::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    uroce::test::Input input(data, size);
    uroce::test::Scribbler(input).run();
    return 0;
}
