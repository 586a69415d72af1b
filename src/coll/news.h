// What ranks tell one another about a collective, beside its data, and what they do on hearing it. This is
// how two ranks find out that they disagree even if neither receives from the other.
#pragma once

#include "base/map.h"
#include "coll/collective.h"

// What other ranks have said of collectives that this one has yet to call.
INTERNAL struct map early_news;

// Takes the early news of a call that has just been recorded. Fails if that shows a disagreement.
status news_review(struct collective *call);

// Shows a signature to a rank that keeps this one waiting. It answers if it disagrees, or has nothing to
// send.
COLD void news_question(const struct comm *comm, struct address awaited, struct signature signature);

// Answers every rank for which the call has an empty block that it does not send.
COLD void news_answer_everyone(const struct collective *call);

// Tells all other ranks that the collective has failed. `returned` says that this rank's call returns the
// error.
COLD void news_tell_failure(struct comm *comm, int tag, status failure, bool returned);
