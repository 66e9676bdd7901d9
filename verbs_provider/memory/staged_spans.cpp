#include "verbs_provider/memory/staged_spans.hpp"

#include "verbs_provider/link/control_channel.hpp"

namespace uroce::provider {

StagedSpans::~StagedSpans() {
    if (handle_ != 0) attempt([this] { control_.destroy(handle_); });
}

bool StagedSpans::add(std::span<const FileSpan> spans, bool writable) {
    if (refused_) return false;
    abi::StageSpans request{.staged = handle_, .writable = writable};
    std::vector<int> files;
    for (const FileSpan& span : spans) {
        request.spans.at(request.span_count++) = span.place;
        files.push_back(span.file->get());
    }
    const auto answer = control_.try_call(request, files);
    refused_ = answer.error != 0;
    if (!refused_) handle_ = answer.reply.handle;
    return !refused_;
}

}  // namespace uroce::provider
