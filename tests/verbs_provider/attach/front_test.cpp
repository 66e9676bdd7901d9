// The provider in front of the real libibverbs: what it exports, and what it passes on.
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdio>
#include <regex>
#include <set>

#include "tests/verbs_provider/support/buffer_verbs.hpp"

namespace uroce::test {
namespace {

// As "name@@version", or "name" for a symbol without one. Superseded versions are left out.
std::set<std::string> functions_of(const std::string& library) {
    const std::string command = "nm -D --defined-only '" PROVIDER_FOLDER "/" + library + "'";
    const std::unique_ptr<FILE, int (*)(FILE*)> listing(::popen(command.c_str(), "r"), ::pclose);
    std::set<std::string> symbols;
    std::array<char, 1024> name{};
    char kind = 0;
    while (std::fscanf(listing.get(), "%*s %c %1023s", &kind, name.data()) == 2) {
        const std::string symbol = name.data();
        if (kind != 'A' && symbol.find('@') == symbol.find("@@")) symbols.insert(symbol);
    }
    return symbols;
}

TEST(Exports, CoverEveryPublicVerbThatTakesOneOfOurObjects) {
    const std::regex stays_real(
        "(.*@@IBVERBS_PRIVATE_.*)|"
        "(ibv_.*_str|ibv_copy_.*_kern|ibv_rate_to_.*|.*_to_ibv_rate|ibv_.*fork.*|ibv_.*sysfs.*|"
        "ibv_dealloc_dmah|"
        "ibv_(destroy|set|inc|read)(_err)?_comp_cntr)@@.*");
    const std::set<std::string> ours = functions_of("liburoce.so");
    const std::set<std::string> real = functions_of("libibverbs-real.so.1");
    ASSERT_TRUE(real.contains("ibv_open_device@@IBVERBS_1.1"));
    for (const std::string& symbol : real) {
        EXPECT_TRUE(ours.contains(symbol) || std::regex_match(symbol, stays_real)) << symbol;
    }
}

TEST(Exports, AreVersionedVerbsOrStandInForTheCLibrary) {
    const std::set<std::string> ours = functions_of("liburoce.so");
    EXPECT_TRUE(ours.contains("ibv_query_gid_type"));
    void* libc = ::dlopen(LIBC_SO, RTLD_LAZY);
    const std::regex own(
        "_?ibv_\\w+@@IBVERBS_1\\.\\d+|ibv_query_gid_type|glob(64)?@@.*|"
        "__asan_default_options|__[lf]?xstat\\w*");
    for (const std::string& symbol : ours)
        EXPECT_TRUE(std::regex_match(symbol, own) || ::dlsym(libc, symbol.c_str())) << symbol;
}

TEST(Exports, CanBeFoundByDlopenAndDlvsym) {
    void* library = ::dlopen(PROVIDER_FOLDER "/libibverbs.so", RTLD_NOW);
    ASSERT_NE(library, nullptr);
    EXPECT_EQ(::dlvsym(library, "ibv_create_qp", "IBVERBS_1.1"),
              reinterpret_cast<void*>(ibv_create_qp));
}

TEST(Exports, ServeProgramsBuiltWithNewerHeaders) {
    struct Attributes {  // how ibv_mr_init_attr begins
        std::size_t length;
        int access;
        std::uint64_t mask;
        std::uint64_t iova;
        void* address;
    };
    const auto register_ex = reinterpret_cast<ibv_mr* (*)(ibv_pd*, Attributes*)>(
        ::dlvsym(RTLD_DEFAULT, "ibv_reg_mr_ex", "IBVERBS_1.15"));
    ASSERT_NE(register_ex, nullptr);
    const Connection pair;
    const Bytes bytes = pair.server.bytes(0, 100);
    constexpr std::uint64_t iova_and_address = 3;
    Attributes attributes{bytes.size(), full_access, iova_and_address, 0x5000, bytes.data()};
    const auto region = own(register_ex(pair.server.pd.get(), &attributes));
    pair.expect_reachable(bytes, {0x5000, region->rkey});
}

class RealDevice : public testing::Test {
protected:
    void SetUp() override {
        LinkProcess::shared();
        int count = 0;
        ibv_device** list = ibv_get_device_list(&count);
        ASSERT_EQ(count, 2);
        ours = list[0];
        real = list[1];
        ibv_free_device_list(list);
    }

    ibv_device* ours = nullptr;
    ibv_device* real = nullptr;
};

TEST_F(RealDevice, IsListedAfterTheLinks) {
    EXPECT_EQ(ibv_get_device_name(ours), LinkProcess::shared().name());
    EXPECT_STREQ(ibv_get_device_name(real), "hca0");
}

TEST_F(RealDevice, IsServedByTheRealLibrary) {
    EXPECT_TRUE(succeeds(start_child([&] {
        const auto context = own(ibv_open_device(real));
        EXPECT_EQ(ibv_alloc_pd(context.get())->handle, 77U);
        // The imitation lacks this verb, as an old library lacks new ones.
        EXPECT_EQ(refusal(ibv_create_comp_channel(context.get())), EOPNOTSUPP);
    })));
}

TEST_F(RealDevice, HasItsBuffersFromTheRealLibrary) {
    const BufferVerbs verbs;
    const auto context = own(ibv_open_device(real));
    ibv_pd* pd = ibv_alloc_pd(context.get());
    ibv_buf* buffer = nullptr;
    auto* state = static_cast<char*>(verbs.allocate(pd, 16, &buffer));
    EXPECT_STREQ(state, "allocated");
    EXPECT_EQ(verbs.register_part(pd, buffer, state, 16, 0)->lkey, 78U);
    EXPECT_EQ(verbs.export_dma_buf(buffer), 79);
    verbs.free(buffer);
    EXPECT_STREQ(state, "freed");
}

}  // namespace
}  // namespace uroce::test
