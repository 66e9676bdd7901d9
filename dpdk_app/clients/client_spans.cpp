// The mapped parts of a region, which may arrive in many requests.
#include "dpdk_app/clients/client.hpp"

namespace uroce {
namespace {

// The spans of a region that is not registered yet. The dataplane never sees them.
struct SpanList {
    // Throws, having added none, unless the request's spans follow those that are here already.
    template <typename Request>
    void add(const Caller& caller, const Request& request, Exchange& exchange) {
        if (request.span_count > request.spans.size()) throw Error(EINVAL);
        const auto spans = std::span(request.spans).first(request.span_count);
        std::uint64_t reached = end;
        for (const abi::MappedSpan& span : spans) {
            if (span.offset < reached || span.length == 0 ||
                span.length > UINT64_MAX - span.offset) {
                throw Error(EINVAL);
            }
            reached = span.offset + span.length;
        }
        end = reached;
        for (std::size_t i = 0; i < spans.size(); ++i) {
            std::unique_ptr<MappedPages> mapped;
            if (i < exchange.fd_count() && pages.size() < abi::max_mapped_spans) {
                mapped = MappedPages::map(caller, exchange.take_fd(i).get(), spans[i], writable);
            }
            if (mapped) {
                pages.push_back(std::move(mapped));
            } else {
                all_mapped = false;
            }
        }
    }

    bool writable = false;
    bool all_mapped = true;
    std::uint64_t end = 0;
    std::vector<std::unique_ptr<MappedPages>> pages;
};

struct StagedSpansObject : Object {
    static constexpr Resource resource = Resource::mappings;

    SpanList list;
};

}  // namespace

abi::Created Client::answer(const abi::StageSpans& request, Exchange& exchange) {
    const bool is_first = request.staged == 0;
    const auto staged =
        is_first ? make<StagedSpansObject>() : find<StagedSpansObject>(request.staged);
    if (is_first) staged->list.writable = request.writable != 0;
    if (staged->list.writable != (request.writable != 0)) throw Error(EINVAL);
    staged->list.add(caller_, request, exchange);
    return {keep(staged)};
}

void Client::map_spans(const abi::RegisterRegion& request, Exchange& exchange,
                       RegionObject& object) {
    const bool writable = (request.access & abi::access::local_write) != 0;
    SpanList list{.writable = writable};
    if (request.staged != 0)
        list = std::exchange(find<StagedSpansObject>(request.staged)->list, {});
    // A write to pages that were mapped for reading would end the NIC.
    if (list.writable != writable) throw Error(EINVAL);
    list.add(caller_, request, exchange);
    if (list.end > request.length) throw Error(EINVAL);

    object.copy_reason = list.all_mapped ? request.copy_reason : abi::CopyReason::out_of_resources;
    object.pages = std::move(list.pages);
    object.region.spans.reserve(object.pages.size());
    for (const auto& pages : object.pages) object.region.spans.push_back(pages->span());
}

}  // namespace uroce
