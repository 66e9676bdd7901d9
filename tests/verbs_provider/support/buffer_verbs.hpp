// ibv_alloc_buf and its companions, which the system's headers and library may be too old to have.
#pragma once

#include <dlfcn.h>

#include "tests/verbs_provider/support/endpoint.hpp"

struct ibv_buf;
struct ibv_mr_init_attr;

namespace uroce::test {

template <typename Signature>
Signature* verb_at(const char* name, const char* version) {
    void* symbol = ::dlvsym(RTLD_DEFAULT, name, version);
    check(symbol != nullptr, name);
    return reinterpret_cast<Signature*>(symbol);
}

struct BufferVerbs {
    using Allocate = void*(ibv_pd*, std::size_t, ibv_buf**);
    using Free = void(ibv_buf*);
    using Register = ibv_mr*(ibv_pd*, ibv_buf*, void*, std::size_t, int);
    using Export = int(ibv_buf*);

    Allocate* allocate = verb_at<Allocate>("ibv_alloc_buf", "IBVERBS_1.17");
    Free* free = verb_at<Free>("ibv_free_buf", "IBVERBS_1.17");
    Register* register_part = verb_at<Register>("ibv_reg_buf_mr", "IBVERBS_1.17");
    Export* export_dma_buf = verb_at<Export>("ibv_export_buf_dmabuf_fd", "IBVERBS_1.18");
};

}  // namespace uroce::test
