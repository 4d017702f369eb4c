/* gpumem's warnings as Python's. */
#ifndef PYTHON_ROUTE_WARNINGS_H
#define PYTHON_ROUTE_WARNINGS_H

/* Call it once, with the GIL. Returns 0, or -1 with an exception set. */
int core_route_warnings(void);

#endif
