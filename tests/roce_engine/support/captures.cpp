#include "tests/roce_engine/support/captures.hpp"

#include <pcap/pcap.h>

#include <memory>

namespace uroce::test {

namespace fs = std::filesystem;
using sim::Bytes;

fs::path hardware_folder() {
    const char* chosen = std::getenv("UROCE_HARDWARE_CAPTURES");
    return chosen != nullptr ? chosen : UROCE_SOURCE_DIR "/tests/captures/hardware";
}

fs::path rxe_folder() {
    return fs::path(UROCE_SOURCE_DIR) / "tests/captures/rxe";
}

std::vector<Bytes> read_capture(const fs::path& path) {
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    const std::unique_ptr<pcap_t, decltype(&pcap_close)> file(
        pcap_open_offline(path.c_str(), error.data()), pcap_close);
    if (!file) throw std::runtime_error(error.data());
    std::vector<Bytes> frames;
    pcap_pkthdr header{};
    while (const auto* data = reinterpret_cast<const std::byte*>(pcap_next(file.get(), &header))) {
        frames.emplace_back(data, data + header.caplen);
    }
    return frames;
}

}  // namespace uroce::test
