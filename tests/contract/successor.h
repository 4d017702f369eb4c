/* A hazard that random programs meet too seldom: streams that follow each other under one handle.
 */
#ifndef CONTRACT_SUCCESSOR_H
#define CONTRACT_SUCCESSOR_H

/* Needs a process that has made no graph, and ends it on failure. */
void successor_check(void);

#endif
