/*
 * Usage: settings LIBRARY REQUEST
 * Puts a question of oxipq-run's to the library, which alone reads the settings: see
 * src/capi/launchers.rs. The answer's first line becomes the exit status, and the rest is printed.
 */

#include <dlfcn.h>
#include <stdio.h>

enum { NO_ANSWER = 3 };

int main(int argc, char **argv)
{
    if (argc != 3)
        return NO_ANSWER;
    void *library = dlopen(argv[1], RTLD_LAZY);
    if (!library) {
        puts(dlerror());
        return NO_ANSWER;
    }
    const char *(*ask)(void *, const char *) = dlsym(library, "PQparameterStatus");
    const char *answer = ask ? ask(NULL, argv[2]) : NULL;
    if (!answer) {
        printf("%s gave no answer\n", argv[1]);
        return NO_ANSWER;
    }
    fputs(answer + 2, stdout);
    return answer[0] - '0';
}
