/* Takes fopen's place, so that the folder $MOCK_PROC stands in for /proc/self where it has the
 * file. Link it into a test, or preload it. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL_FOLDER "/proc/self/"

__attribute__((visibility("default"))) FILE *fopen(const char *path, const char *mode)
{
    FILE *(*real_fopen)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    const char *folder = getenv("MOCK_PROC");
    char mock[PATH_MAX];
    if (!folder || strncmp(path, REAL_FOLDER, strlen(REAL_FOLDER)) != 0)
        return real_fopen(path, mode);
    (void)snprintf(mock, sizeof mock, "%s/%s", folder, path + strlen(REAL_FOLDER));
    return real_fopen(access(mock, F_OK) == 0 ? mock : path, mode);
}
