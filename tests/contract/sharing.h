/* The other half of the contract: memory is not kept from those who may safely have it. */
#ifndef CONTRACT_SHARING_H
#define CONTRACT_SHARING_H

/* Needs a process that has made no graph, and ends it on failure. */
void sharing_check(void);

#endif
