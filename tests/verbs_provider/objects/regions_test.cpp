// The verbs of regions, windows and device memory. Kinds of memory are tested in memory/.
#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

class Regions : public testing::Test, protected Connection {
protected:
    // Leaves the connection working.
    ibv_wc_status write_to(Remote target) const {
        const ibv_wc_status status = client.run(work(IBV_WR_RDMA_WRITE, client.sge(0, 8), target));
        if (status != IBV_WC_SUCCESS) reconnect();
        return status;
    }

    ibv_mw_bind_info second_page() const {
        return {server.mr.get(), remote(*server.mr, page).address, page,
                IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    }

    Remote bind_type_2(ibv_mw* window) const {
        ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
        request.bind_mw = {window, ibv_inc_rkey(window->rkey), second_page()};
        EXPECT_EQ(server.run(request), IBV_WC_SUCCESS);
        EXPECT_EQ(window->rkey, request.bind_mw.rkey);
        return {second_page().addr, window->rkey};
    }

    ibv_pd* pd = server.pd.get();
    const Pages pages{4 * page};
};

TEST_F(Regions, WrongArgumentsAreRefused) {
    EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), page, unsigned{IBV_ACCESS_REMOTE_WRITE})),
              EINVAL);
    EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), page, 1 << 15)), EINVAL);
    EXPECT_EQ(refusal(ibv_reg_mr(pd, pages.data(), SIZE_MAX, 0)), EINVAL);
    EXPECT_EQ(refusal(ibv_reg_mr_iova(pd, pages.data(), page, UINT64_MAX - 8, 0)), EINVAL);
    EXPECT_EQ(refusal(ibv_reg_mr(pd, nullptr, SIZE_MAX, 0)), EFAULT);
    EXPECT_EQ(refusal(ibv_alloc_mw(pd, static_cast<ibv_mw_type>(3))), EINVAL);
}

TEST_F(Regions, AnEmptyRegionGrantsNothing) {
    const auto region = register_bytes(pd, pages.first(0));
    EXPECT_EQ(write_to(remote(*region)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Regions, AKeyDiesWithItsRegion) {
    auto region = register_bytes(pd, pages, full_access | IBV_ACCESS_RELAXED_ORDERING);
    const Remote target = remote(*region);
    EXPECT_EQ(write_to(target), IBV_WC_SUCCESS);
    region.reset();
    EXPECT_EQ(write_to(target), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Regions, AreAddressedByIovaOrFromZero) {
    const auto shifted = own(ibv_reg_mr_iova(pd, pages.data(), pages.size(), 0x7000, full_access));
    expect_reachable(pages.subspan(100, page), {0x7000 + 100, shifted->rkey});
    EXPECT_EQ(write_to(remote(*shifted)), IBV_WC_REM_ACCESS_ERR);
    const auto zero_based = register_bytes(pd, pages, full_access | IBV_ACCESS_ZERO_BASED);
    expect_reachable(pages.subspan(200, page), {200, zero_based->rkey});
}

TEST_F(Regions, ReregistrationChangesAccessDomainAndPlace) {
    const auto other_pd = own(ibv_alloc_pd(server.context.get()));
    const auto region = register_bytes(pd, pages.first(page), IBV_ACCESS_LOCAL_WRITE);
    ibv_mr* mr = region.get();
    EXPECT_EQ(write_to(remote(*mr)), IBV_WC_REM_ACCESS_ERR);
    ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, full_access), 0);
    expect_reachable(pages.first(page), remote(*mr));

    EXPECT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, nullptr, page, 0),
              IBV_REREG_MR_ERR_INPUT);
    EXPECT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, pages.data(), 0, 0),
              IBV_REREG_MR_ERR_INPUT);
    expect_reachable(pages.first(page), remote(*mr));

    const Remote old_place = remote(*mr);
    ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, &pages[page], 2 * page, 0),
              0);
    expect_reachable(pages.subspan(page, 2 * page), remote(*mr));
    EXPECT_EQ(write_to(old_place), IBV_WC_REM_ACCESS_ERR);

    ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other_pd.get(), nullptr, 0, 0), 0);
    EXPECT_EQ(write_to(remote(*mr)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(ibv_dealloc_pd(other_pd.get()), EBUSY);
}

TEST_F(Regions, OnDemandFollowsWhatIsMapped) {
    ASSERT_EQ(::munmap(&pages[page], page), 0);
    const auto region = register_bytes(pd, pages, full_access | IBV_ACCESS_ON_DEMAND);
    EXPECT_EQ(LinkProcess::shared().reach(*region), (Reach{0, CopyReason::on_demand}));
    EXPECT_NE(write_to(remote(*region, page)), IBV_WC_SUCCESS);
    ASSERT_NE(::mmap(&pages[page], page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
              MAP_FAILED);
    expect_reachable(pages, remote(*region));
}

TEST_F(Regions, ImplicitOnDemandReachesAnyAddress) {
    const auto all = own(ibv_reg_mr(pd, nullptr, SIZE_MAX, full_access | IBV_ACCESS_ON_DEMAND));
    std::array<std::uint8_t, 100> on_stack{};
    expect_reachable(on_stack, {reinterpret_cast<std::uintptr_t>(on_stack.data()), all->rkey});
}

TEST_F(Regions, AdviceFaultsPagesIn) {
    const auto advise = [&](ibv_advise_mr_advice advice, ibv_sge range) {
        return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
    };
    const auto present = [&] {
        unsigned char resident = 0;
        return ::mincore(pages.data(), page, &resident) == 0 && (resident & 1) != 0;
    };
    const auto region = register_bytes(pd, pages, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, part_of(*region, 0, page)), 0);
    EXPECT_FALSE(present());
    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, part_of(*region, 0, page)), 0);
    EXPECT_TRUE(present());

    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, part_of(*region, 1, pages.size())), EFAULT);
    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, client.sge(0, page)), ENOENT);
    const auto read_only = register_bytes(pd, pages, IBV_ACCESS_ON_DEMAND);
    EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, part_of(*read_only, 0, page)), EPERM);
}

TEST_F(Regions, AType1WindowGrantsItsRangeUntilRebound) {
    const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
    const auto bind = [&](const ibv_mw_bind_info& range) {
        ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED, .bind_info = range};
        must(ibv_bind_mw(server.qp.get(), window.get(), &request));
        EXPECT_EQ(next_completion(server.cq.get()).status, IBV_WC_SUCCESS);
        return Remote{range.addr, window->rkey};
    };
    const Remote target = bind(second_page());
    expect_reachable(server.bytes(page, page), target);
    EXPECT_EQ(write_to({target.address + page - 4, target.key}), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(ibv_dereg_mr(server.mr.get()), EBUSY);
    EXPECT_NE(bind({}).key, target.key);
    EXPECT_EQ(write_to(target), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Regions, AType2WindowIsInvalidatedLocally) {
    const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
    const Remote target = bind_type_2(window.get());
    expect_reachable(server.bytes(page, page), target);
    ibv_send_wr invalidate{.opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED};
    invalidate.invalidate_rkey = target.key;
    EXPECT_EQ(server.run(invalidate), IBV_WC_SUCCESS);
    EXPECT_EQ(write_to(target), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Regions, AType2WindowIsInvalidatedByASend) {
    const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
    const Remote target = bind_type_2(window.get());
    must(post_receive(server.qp.get(), server.sge(0, 8)));
    const ibv_sge message = client.sge(0, 8);
    ibv_send_wr request = work(IBV_WR_SEND_WITH_INV, message);
    request.invalidate_rkey = target.key;
    EXPECT_EQ(client.run(request), IBV_WC_SUCCESS);
    const ibv_wc received = next_completion(server.cq.get());
    EXPECT_EQ(received.wc_flags, IBV_WC_WITH_INV);
    EXPECT_EQ(received.invalidated_rkey, target.key);
    EXPECT_EQ(write_to(target), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Regions, AType2WindowHasItsNewKeyOnceTheBatchIsPosted) {
    ibv_qp_init_attr_ex attributes{
        .send_cq = server.cq.get(),
        .recv_cq = server.cq.get(),
        .cap = usual_capacity,
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_BIND_MW};
    server.qp = own(ibv_create_qp_ex(server.context.get(), &attributes));
    reconnect();
    const auto window = own(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
    const std::uint32_t first_key = window->rkey;
    const ibv_mw_bind_info range = second_page();
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(server.qp.get());
    const auto build = [&] {
        ibv_wr_start(qp);
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_bind_mw(qp, window.get(), ibv_inc_rkey(first_key), &range);
    };
    build();
    ibv_wr_abort(qp);
    EXPECT_EQ(window->rkey, first_key);
    build();
    must(ibv_wr_complete(qp));
    EXPECT_EQ(next_completion(server.cq.get()).status, IBV_WC_SUCCESS);
    expect_reachable(server.bytes(page, page), {range.addr, window->rkey});
}

TEST_F(Regions, DeviceMemoryIsMappedAndCopiedByVerbs) {
    ibv_alloc_dm_attr size{.length = 3 * page};
    const auto dm = own(ibv_alloc_dm(server.context.get(), &size));
    constexpr unsigned access = full_access | IBV_ACCESS_ZERO_BASED;
    EXPECT_EQ(refusal(ibv_reg_dm_mr(pd, dm.get(), 0, page, full_access)), EINVAL);
    EXPECT_EQ(refusal(ibv_reg_dm_mr(pd, dm.get(), 4, size.length, access)), EINVAL);
    const auto region = own(ibv_reg_dm_mr(pd, dm.get(), 64, page, access));
    EXPECT_EQ(LinkProcess::shared().reach(*region), (Reach{page, CopyReason::none}));
    EXPECT_EQ(ibv_free_dm(dm.get()), EBUSY);

    fill(pages.first(page), 1);
    must(ibv_memcpy_to_dm(dm.get(), 64, pages.data(), page));
    const ibv_sge local = client.sge(0, page);
    EXPECT_EQ(client.run(work(IBV_WR_RDMA_READ, local, remote(*region))), IBV_WC_SUCCESS);
    EXPECT_TRUE(holds(client.bytes(0, page), 1));
    fill(client.bytes(0, page), 2);
    EXPECT_EQ(client.run(work(IBV_WR_RDMA_WRITE, local, remote(*region))), IBV_WC_SUCCESS);
    must(ibv_memcpy_from_dm(pages.data(), dm.get(), 64, page));
    EXPECT_TRUE(holds(pages.first(page), 2));
    EXPECT_EQ(ibv_memcpy_to_dm(dm.get(), size.length, pages.data(), 4), EFAULT);
}

}  // namespace
}  // namespace uroce::test
