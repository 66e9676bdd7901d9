// The command line of uroce-writer.
#pragma once

#include <cstddef>
#include <cstdint>

namespace uroce::perf {

struct WriterOptions {
    std::uint32_t size = 65536;
    std::size_t qps = 1;
    std::size_t idle_qps = 0;
    std::size_t pool = 1 << 20;
    bool shared = false;
};

// Throws an exception that holds the usage.
WriterOptions read_writer_options(int argc, char** argv);

}  // namespace uroce::perf
