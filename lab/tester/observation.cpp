#include "lab/tester/observation.hpp"

#include <stdexcept>

namespace uroce::tester {
namespace {

template <typename Seen, typename Visitor>
void for_each_list(Seen& seen, const Visitor& visit) {
    visit(seen.flows);
    visit(seen.endpoints);
    visit(seen.latencies);
    visit(seen.marks);
    visit(seen.trace);
}

template <typename T>
void put(std::string& bytes, const T* values, std::size_t count = 1) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

template <typename T>
void take(std::string_view& bytes, T* values, std::size_t count = 1) {
    if (count > bytes.size() / sizeof(T)) throw std::runtime_error("a rank's report is cut short");
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(values), count * sizeof(T)));
}

}  // namespace

void pack(const Observation& observation, std::string& bytes) {
    put(bytes, &observation.port);
    put(bytes, &observation.engine);
    for_each_list(observation, [&](const auto& list) {
        const std::size_t count = list.size();
        put(bytes, &count);
        put(bytes, list.data(), count);
    });
}

Observation unpack(std::string_view& bytes) {
    Observation observation;
    take(bytes, &observation.port);
    take(bytes, &observation.engine);
    for_each_list(observation, [&](auto& list) {
        std::size_t count = 0;
        take(bytes, &count);
        list.resize(std::min(count, bytes.size()));
        take(bytes, list.data(), count);
    });
    return observation;
}

}  // namespace uroce::tester
