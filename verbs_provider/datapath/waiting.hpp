// What a thread does with its core when its polls find nothing.
#pragma once

namespace uroce::provider {

struct CompletionQueue;

// For an empty poll. Returns true if it waited, and the CQ is worth another look.
bool wait_if_idle(CompletionQueue& queue);
// For a poll that found something.
void note_completions();

}  // namespace uroce::provider
