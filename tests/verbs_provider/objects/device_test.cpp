// Listing and opening devices, what they say of themselves, and their domains.
#include <arpa/inet.h>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {
namespace {

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

std::vector<ibv_device*> links_listed() {
    std::vector<ibv_device*> devices;
    ibv_device** list = ibv_get_device_list(nullptr);
    for (ibv_device** device = list; *device != nullptr; ++device) {
        if (std::string((*device)->ibdev_path).starts_with(runtime_folder())) {
            devices.push_back(*device);
        }
    }
    ibv_free_device_list(list);
    return devices;
}

TEST(Devices, AreTheRunningLinksAndKeepTheirPointers) {
    ibv_device* shared = open_device()->device;
    LinkProcess second("another");
    const std::vector<ibv_device*> both = links_listed();
    ASSERT_EQ(both.size(), 2U);
    EXPECT_EQ(both[1], shared);
    EXPECT_EQ(both[0]->ibdev_path, runtime_folder() + "/sys/class/infiniband/another");
    EXPECT_EQ(ibv_get_device_index(both[0]), -1);
    EXPECT_NE(ibv_get_device_guid(both[0]), ibv_get_device_guid(shared));

    ::setenv("UROCE_LINKS", "shared0,missing,../x,another,shared0", 1);
    EXPECT_EQ(links_listed(), (std::vector{shared, both[0]}));
    ::unsetenv("UROCE_LINKS");

    second.stop(SIGKILL);
    EXPECT_EQ(links_listed(), std::vector{shared});
    EXPECT_EQ(refusal(ibv_open_device(both[0])), ENODEV);
}

TEST(Queries, Port) {
    const auto context = open_device();
    ibv_port_attr port{};
    ASSERT_EQ(ibv_query_port(context.get(), 1, &port), 0);
    EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
    EXPECT_EQ(port.active_mtu, IBV_MTU_4096);
    EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
    EXPECT_EQ(port.lid, 0);
    EXPECT_EQ(ibv_query_port(context.get(), 2, &port), EINVAL);

    port.port_cap_flags2 = 0xabcd;
    auto* old_struct = reinterpret_cast<_compat_ibv_port_attr*>(&port);
    ASSERT_EQ((ibv_query_port)(context.get(), 1, old_struct), 0);
    EXPECT_EQ(port.port_cap_flags2, 0xabcd);
}

TEST(Queries, GidTable) {
    const auto device = open_device();
    ibv_context* context = device.get();
    ibv_port_attr port{};
    must(ibv_query_port(context, 1, &port));
    std::vector<ibv_gid_entry> table(port.gid_tbl_len);
    const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
    ASSERT_GT(count, 0);
    std::array<char, INET6_ADDRSTRLEN> text{};
    EXPECT_STREQ(::inet_ntop(AF_INET6, &table[0].gid, text.data(), text.size()),
                 "::ffff:127.0.0.1");
    EXPECT_EQ(table[0].gid_type, IBV_GID_TYPE_ROCE_V2);
    EXPECT_EQ(ibv_query_gid_table(context, table.data(), count - 1, 0), -EINVAL);

    const int last = port.gid_tbl_len - 1;
    EXPECT_EQ(ibv_query_gid_ex(context, 1, last, table.data(), 0), ENODATA);
    EXPECT_EQ(ibv_query_gid_ex(context, 1, last + 1, table.data(), 0), EINVAL);
    ASSERT_EQ(ibv_query_gid(context, 1, last, &table[0].gid), 0);
    EXPECT_EQ(table[0].gid.global.interface_id, 0U);
    EXPECT_EQ(ibv_query_gid(context, 1, last + 1, &table[0].gid), -1);
    EXPECT_EQ(ibv_query_gid(context, 1, -1, &table[0].gid), -1);
}

TEST(Queries, PartitionKeys) {
    const auto context = open_device();
    __be16 pkey = 0;
    ASSERT_EQ(ibv_query_pkey(context.get(), 1, 0, &pkey), 0);
    EXPECT_EQ(pkey, 0xffff);
    EXPECT_EQ(ibv_query_pkey(context.get(), 1, 1, &pkey), -1);
    EXPECT_EQ(ibv_get_pkey_index(context.get(), 1, 0xffff), 0);
    EXPECT_EQ(ibv_get_pkey_index(context.get(), 1, 0x1234), -1);
}

TEST(Queries, QpReturnsWhatWasSet) {
    const Connection pair;
    const ibv_qp_attr now = attributes_of(pair.client.qp.get());
    EXPECT_EQ(now.qp_state, IBV_QPS_RTS);
    EXPECT_EQ(now.path_mtu, IBV_MTU_4096);
    EXPECT_EQ(now.dest_qp_num, pair.server.qp->qp_num);
    EXPECT_EQ(now.timeout, 18);
    EXPECT_EQ(now.ah_attr.grh.dgid.global.interface_id,
              address_of(pair.server.context.get()).grh.dgid.global.interface_id);
}

TEST(Mistakes, NoGidOnRoceNamesTheFix) {
    const Endpoint endpoint;
    ibv_ah_attr by_lid{.dlid = 1, .port_num = 1};
    CaptureStderr();
    EXPECT_EQ(refusal(ibv_create_ah(endpoint.pd.get(), &by_lid)), EINVAL);
    EXPECT_NE(GetCapturedStderr().find("needs a GID: give the program a GID index (-g 0"),
              std::string::npos);
    EXPECT_THROW(bring_up(endpoint.qp.get(), by_lid, 2), std::system_error);
    EXPECT_EQ(attributes_of(endpoint.qp.get()).qp_state, IBV_QPS_INIT);

    ibv_ah_attr no_such_source = address_of(endpoint.context.get());
    no_such_source.grh.sgid_index = 63;
    EXPECT_EQ(refusal(ibv_create_ah(endpoint.pd.get(), &no_such_source)), EINVAL);
}

TEST(Mistakes, TheNicsExplanationIsPrinted) {
    const LinkProcess link("small", {"--mtu", "1500"});
    const Endpoint endpoint(IBV_QPT_RC, link);
    CaptureStderr();
    EXPECT_THROW(bring_up(endpoint.qp.get(), address_of(endpoint.context.get()), 2),
                 std::system_error);
    const std::string said = GetCapturedStderr();
    EXPECT_TRUE(said.starts_with("uroce: ") && said.find("1024") != std::string::npos) << said;
}

TEST(Mistakes, WhatIsNotBuiltSaysSo) {
    const Endpoint endpoint;
    ibv_context* context = endpoint.context.get();
    ibv_cq* cq = endpoint.cq.get();
    ibv_qp_init_attr raw{.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RAW_PACKET};
    EXPECT_EQ(refusal(ibv_create_qp(endpoint.pd.get(), &raw)), EOPNOTSUPP);
    EXPECT_EQ(refusal(ibv_reg_dmabuf_mr(endpoint.pd.get(), 0, page, 0, 0, 0)), EOPNOTSUPP);
    EXPECT_EQ(refusal(ibv_import_device(context->cmd_fd)), EOPNOTSUPP);
    EXPECT_EQ(refusal(ibv_import_pd(context, 1)), EOPNOTSUPP);
    EXPECT_EQ(refusal(ibv_alloc_null_mr(endpoint.pd.get())), EOPNOTSUPP);
    ibv_ece ece{};
    EXPECT_EQ(ibv_query_ece(endpoint.qp.get(), &ece), EOPNOTSUPP);
    ibv_srq_init_attr_ex tags{.comp_mask = IBV_SRQ_INIT_ATTR_TYPE, .srq_type = IBV_SRQT_TM};
    EXPECT_EQ(refusal(ibv_create_srq_ex(context, &tags)), EOPNOTSUPP);
    ibv_cq_init_attr_ex vlans{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN};
    EXPECT_EQ(refusal(ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &vlans))), EOPNOTSUPP);
}

TEST(Domains, ObjectsInUseCannotBeDestroyed) {
    const Endpoint endpoint;
    EXPECT_EQ(ibv_dealloc_pd(endpoint.pd.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_cq(endpoint.cq.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_comp_channel(endpoint.channel.get()), EBUSY);
    const auto srq = endpoint.create_srq(1);
    const auto qp = endpoint.create_qp({.srq = srq.get(), .qp_type = IBV_QPT_RC});
    EXPECT_EQ(ibv_destroy_srq(srq.get()), EBUSY);

    const auto pd = own(ibv_alloc_pd(endpoint.context.get()));
    ibv_ah_attr address = address_of(endpoint.context.get());
    const auto ah = own(ibv_create_ah(pd.get(), &address));
    EXPECT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
}

TEST(Domains, AnotherContextsObjectsAreRefused) {
    const Connection pair;
    ibv_cq* foreign = pair.server.cq.get();
    ibv_qp_init_attr attributes{.send_cq = foreign, .recv_cq = foreign, .qp_type = IBV_QPT_RC};
    EXPECT_EQ(refusal(ibv_create_qp(pair.client.pd.get(), &attributes)), EINVAL);
    EXPECT_EQ(
        refusal(ibv_create_cq(pair.client.context.get(), 1, nullptr, pair.server.channel.get(), 0)),
        EINVAL);
}

TEST(Domains, AParentDomainSharesItsDomainsRegions) {
    const Connection pair;
    ibv_context* context = pair.client.context.get();
    ibv_td_init_attr nothing{};
    const auto td = own(ibv_alloc_td(context, &nothing));
    ibv_parent_domain_init_attr wrapping{.pd = pair.client.pd.get(), .td = td.get()};
    const auto parent = own(ibv_alloc_parent_domain(context, &wrapping));
    ibv_cq_init_attr_ex lockless{
        .cqe = 4, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent.get()};
    const auto cq = own(ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &lockless)));
    ibv_qp_init_attr attributes{.send_cq = cq.get(), .recv_cq = cq.get(), .qp_type = IBV_QPT_RC};
    const auto qp = own(ibv_create_qp(parent.get(), &attributes));
    const auto peer = pair.server.create_qp({.qp_type = IBV_QPT_RC});
    connect(qp.get(), peer.get());

    must(post(qp.get(), work(IBV_WR_RDMA_WRITE, pair.client.sge(0, 8), remote(*pair.server.mr))));
    EXPECT_EQ(next_completion(cq.get()).status, IBV_WC_SUCCESS);
    EXPECT_EQ(ibv_dealloc_td(td.get()), EBUSY);
    EXPECT_EQ(ibv_dealloc_pd(parent.get()), EBUSY);
}

TEST(LidMode, AcceptsAddressesWithoutAGid) {
    const LinkProcess link("lid0", {"--lid"});
    const Endpoint client(IBV_QPT_RC, link);
    const Endpoint server(IBV_QPT_RC, link);
    ibv_port_attr port{};
    must(ibv_query_port(client.context.get(), 1, &port));
    EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_INFINIBAND);
    ASSERT_NE(port.lid, 0);

    const ibv_ah_attr by_lid{.dlid = port.lid, .port_num = 1};
    bring_up(client.qp.get(), by_lid, server.qp->qp_num);
    bring_up(server.qp.get(), by_lid, client.qp->qp_num);
    must(post_receive(server.qp.get(), server.sge(0, 8)));
    EXPECT_EQ(client.run(work(IBV_WR_SEND, client.sge(0, 8))), IBV_WC_SUCCESS);
    EXPECT_EQ(next_completion(server.cq.get()).slid, port.lid);
    EXPECT_EQ(attributes_of(client.qp.get()).ah_attr.dlid, port.lid);
}

}  // namespace
}  // namespace uroce::test
