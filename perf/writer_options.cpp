#include "writer_options.hpp"

#include <CLI/CLI.hpp>

namespace uroce::perf {

WriterOptions read_writer_options(int argc, char** argv) {
    WriterOptions options;
    CLI::App app("Streams WRITEs, and prints their rate in Gb/s", "uroce-writer");
    app.option_defaults()->take_last();
    app.add_option("--size", options.size, "The bytes of each WRITE");
    app.add_option("--qps", options.qps, "The QPs that take turns");
    app.add_option("--idle-qps", options.idle_qps, "More QPs, which send nothing");
    app.add_option("--pool", options.pool, "Each side's buffer, which the WRITEs walk through");
    app.add_flag("--shared", options.shared, "Take it from a memfd, instead of private memory");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError&) {
        throw std::runtime_error(app.help());
    }
    if (options.size == 0 || options.qps == 0 || options.pool < options.size)
        throw std::runtime_error(app.help());
    return options;
}

}  // namespace uroce::perf
