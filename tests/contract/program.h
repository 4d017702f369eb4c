/* A random program of two frameworks that is right on their own allocators. */
#ifndef CONTRACT_PROGRAM_H
#define CONTRACT_PROGRAM_H

struct tally {
    unsigned wrong;   /* readings that did not find their stamp */
    unsigned exposed; /* allocations made while another owner's freed memory had a queued reader */
    unsigned passed;  /* allocations that got memory which another owner had written */
    unsigned stale_launches; /* of graphs whose workspace was freed */
    unsigned busy_destroyed; /* streams that were destroyed with a reading queued */
};

/* Needs a process of its own, since a graph changes what gpumem does for the rest of one. */
void program_run(unsigned seed, struct tally *tally);

#endif
