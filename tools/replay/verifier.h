/* Replays a trace with marks written into each buffer and checked when it is used or released. */
#ifndef GPUMEM_REPLAY_VERIFIER_H
#define GPUMEM_REPLAY_VERIFIER_H

#include "replay/player.h"

typedef struct trace_verifier trace_verifier;

/* NULL on failure. This call and later ones leave their cause in the player. */
trace_verifier *verifier_open(trace_player *player);
void verifier_close(trace_verifier *verifier);

/* One pass, all of whose marks have been compared on return. */
bool verifier_run(trace_verifier *verifier);

#endif
