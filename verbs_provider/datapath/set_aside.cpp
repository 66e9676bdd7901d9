#include "verbs_provider/datapath/set_aside.hpp"

namespace uroce::provider {

void SetAside::add(const Entry& entry, bool is_announced) {
    const std::lock_guard lock(mutex_);
    entries_.emplace_hint(entries_.end(), ++last_, entry);
    empty_ = false;
    if (is_announced) last_announced_ = last_;
    by_source_.emplace(CompletionSource::qp(entry.completion.qpn), last_);
    if (entry.release.kind == abi::QueueKind::shared_receive) {
        by_source_.emplace(CompletionSource::srq(entry.release.owner), last_);
    }
}

SetAside::Entry SetAside::take_oldest() {
    const std::lock_guard lock(mutex_);
    return take(entries_.begin()->first);
}

std::optional<SetAside::Entry> SetAside::take_one_of(CompletionSource source) {
    const std::lock_guard lock(mutex_);
    const auto found = by_source_.lower_bound({source, 0});
    if (found == by_source_.end() || found->first != source) return std::nullopt;
    return take(found->second);
}

SetAside::Entry SetAside::take(Serial serial) {
    const Entry entry = entries_.extract(serial).mapped();
    by_source_.erase({CompletionSource::qp(entry.completion.qpn), serial});
    by_source_.erase({CompletionSource::srq(entry.release.owner), serial});
    empty_ = entries_.empty();
    return entry;
}

bool SetAside::has_unannounced(abi::Arm kind) const {
    if (empty()) return false;
    const std::lock_guard lock(mutex_);
    return std::any_of(
        entries_.upper_bound(last_announced_), entries_.end(),
        [kind](const auto& entry) { return raises_event(entry.second.completion, kind); });
}

void SetAside::mark_announced() {
    if (empty()) return;
    const std::lock_guard lock(mutex_);
    last_announced_ = last_;
}

}  // namespace uroce::provider
