#include "restart.h"

#include <link.h>
#include <sys/mman.h>

#include "libpq_name.h"
#include "system.h"

#define TUNABLES "GLIBC_TUNABLES="
#define RESERVE "glibc.rtld.optional_static_tls="
#define DEFAULT_RESERVE 512
/* Not a real tunable, so glibc skips it. It marks our entry, and says how much that adds. */
#define ADDED "oxipq.added_static_tls="
/* Takes the place of our entry afterwards. Removing it would move the end of the environment,
 * which is how some runtimes find the auxiliary vector. */
#define RESTARTED "OXIPQ_RUN_RESTARTED=1"

/* Linux allows arguments and environment 6 MB, pointers included. */
#define MAX_BYTES (8 << 20)

/* Only the pages that are used take memory. */
struct command {
    char *arguments[MAX_BYTES / sizeof(char *)];
    char *environment[MAX_BYTES / sizeof(char *)];
    char command_line[MAX_BYTES];
    /* Each ends in a NUL, and an empty one ends them all. */
    char new_entries[MAX_BYTES];
};

static char **arguments, **environment;

static unsigned long auxiliary_value(unsigned long type)
{
    char **end = environment;

    while (*end)
        end++;
    for (ElfW(auxv_t) *entry = (void *) (end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

/* Decimal, octal or hexadecimal, as glibc reads a tunable. */
static size_t parse_number(const char *text)
{
    size_t number = 0, base = text[0] != '0' ? 10 : (text[1] | ' ') == 'x' ? 16 : 8;

    for (text += base == 16 ? 2 : 0;; text++) {
        size_t digit = *text <= '9' ? *text - '0' : (*text | ' ') - 'a' + 10;

        if (digit >= base)
            return number;
        number = number * base + digit;
    }
}

/* The value of a tunable, given as "name=", in a list of them. */
static size_t tunable(const char *list, const char *name, size_t otherwise)
{
    for (const char *item = list; item && *item; item++)
        if ((item == list || item[-1] == ':') && after(name, item))
            otherwise = parse_number(after(name, item));
    return otherwise;
}

static char *append(char *end, const char *text)
{
    while ((*end = *text++))
        end++;
    return end;
}

static char *append_number(char *end, size_t number)
{
    if (number >= 10)
        end = append_number(end, number / 10);
    return append(end, (char[]) {'0' + number % 10, '\0'});
}

static void execute(const char *path, char **with_arguments, struct command *command)
{
    system_call(SYS_execve, (long) path, (long) with_arguments, (long) command->environment, 0, 0);
}

/* Repeats the call that started the process, so that it keeps its name and AT_EXECFN. */
static void execute_as_before(struct command *command)
{
    const char *path = (const char *) auxiliary_value(AT_EXECFN);
    char start[SELFMAG + 1] = "";
    char **original = arguments;

    /* Without a base, the loader was itself run as a command, and has hidden its own options. */
    if (!path || !auxiliary_value(AT_BASE) || !arguments[0])
        return;
    /* The kernel has put a script's interpreter in front of its path, and will do so again. */
    if (read_file(path, 0, start, SELFMAG) && !equal(ELFMAG, start))
        do
            original++;
        while (*original && !equal(path, *original));
    if (*original)
        execute(path, original, command);
}

/* For the loader as a command, and for a program that was started from a descriptor. */
static void execute_through_proc(struct command *command)
{
    char *line = command->command_line, **argument = command->arguments;
    size_t size = read_file("/proc/self/cmdline", 0, line, MAX_BYTES);

    for (size_t i = 0; i < size; i++)
        if (i == 0 || !line[i - 1])
            *argument++ = line + i;
    if (size)
        execute("/proc/self/exe", command->arguments, command);
}

/* Returns NULL under valgrind, which a restart would silently leave behind. */
static struct command *new_command(void)
{
    const char *preloads = variable(environment, "LD_PRELOAD=");

    if (preloads && matches("*/vgpreload_*", preloads))
        return NULL;

    long address = system_call(SYS_mmap, 0, sizeof(struct command), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    return address < 0 ? NULL : (struct command *) address;
}

static bool begins_with_any(const char *const *prefixes, const char *text)
{
    return *prefixes && (after(*prefixes, text) || begins_with_any(prefixes + 1, text));
}

/* Restarts with the command's new entries last, and without those that have a dropped prefix. */
static void restart(struct command *command, const char *const *dropped)
{
    char **end = command->environment, *text = command->new_entries;

    for (char **entry = environment; *entry; entry++)
        if (!begins_with_any(dropped, *entry))
            *end++ = *entry;
    for (; *text; text += length(text) + 1)
        *end++ = text;
    execute_as_before(command);
    execute_through_proc(command);
    system_call(SYS_munmap, (long) command, sizeof *command, 0, 0, 0);
}

size_t restart_init(char **process_arguments, char **process_environment)
{
    const char *added = variable(process_environment, TUNABLES ADDED);

    arguments = process_arguments;
    environment = process_environment;
    return added ? parse_number(added) : 0;
}

void restart_hide_tunable(void)
{
    static char restarted[] = RESTARTED;

    for (char **entry = environment; *entry; entry++)
        if (after(TUNABLES ADDED, *entry))
            *entry = restarted;
}

/* glibc reads every GLIBC_TUNABLES entry in turn, so the user's own stays as it is. */
void restart_with_static_tls(size_t bytes)
{
    size_t reserve = tunable(variable(environment, TUNABLES), RESERVE, DEFAULT_RESERVE);
    struct command *command = new_command();

    if (!command)
        return;

    char *end = append_number(append(command->new_entries, TUNABLES ADDED), bytes);

    append_number(append(end, ":" RESERVE), reserve + bytes);
    restart(command, (const char *[]) {RESTARTED, NULL});
}

/* Appends each entry with a colon after it, but for a libpq, which would come before ours. */
static char *append_other_preloads(char *end, const char *list)
{
    while (list && *list) {
        char *entry = end;

        while (*list && *list != ':' && *list != ' ')
            *end++ = *list++;
        *end = '\0';
        end = end == entry || is_libpq(entry) ? entry : append(end, ":");
        if (*list)
            list++;
    }
    return end;
}

void restart_with_preload(const char *library)
{
    const char *preloads = variable(environment, "LD_PRELOAD=");
    const char *auditors = variable(environment, "LD_AUDIT=");
    const char *asan_options = variable(environment, "ASAN_OPTIONS=");

    /* With a second auditor, the process stays audited whatever we do. */
    if (!auditors || matches("*:*", auditors))
        return;

    struct command *command = new_command();

    if (!command)
        return;
    if (matches("* *", library))
        refuse("oxipq-run: this program calls for LD_PRELOAD, "
               "which cannot take a path with a space in it; move oxipq\n");

    char *end = append_other_preloads(append(command->new_entries, "LD_PRELOAD="), preloads);

    end = append(append(end, library), ":");
    end = append(append(end, library) - length("libpq.so.5"), "oxipq/preload.so");
    /* AddressSanitizer wants to come first so that its malloc wins, and libpq has none. */
    end = append(end + 1, "ASAN_OPTIONS=verify_asan_link_order=0");
    if (asan_options)
        append(append(end, ":"), asan_options);
    restart(command, (const char *[]) {"LD_AUDIT=", "LD_PRELOAD=", "ASAN_OPTIONS=", NULL});
}
