/* The text and JSON reports on a device. */
#ifndef GPUMEM_REPORT_REPORT_H
#define GPUMEM_REPORT_REPORT_H

#include "report/summary.h"

#include <stdio.h>

gpumem_status report_write(manager *manager, gpumem_report_format format, char **out);

/* A holder's quoted tag, or its stream. */
void report_holder_name(FILE *out, const holder *holder);

#endif
