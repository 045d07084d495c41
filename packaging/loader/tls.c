#include "tls.h"

#include "system.h"

/* An audited process has this alignment of static TLS, unless its executable asks for more. */
#define STATIC_TLS_ALIGNMENT 64

struct exports {
    bool tls_variable;
    bool malloc;
};

/* The link map does not say where the program headers are, so they come from the file. */
static ElfW(Phdr) tls_segment(const char *path)
{
    ElfW(Ehdr) header;

    /* The vDSO has a name, but no file. */
    if (equal("linux-vdso.so.1", path)
        || read_file(path, 0, &header, sizeof header) != sizeof header)
        return (ElfW(Phdr)) {0};

    ElfW(Phdr) segments[header.e_phnum];
    size_t count = read_file(path, header.e_phoff, segments, sizeof segments) / sizeof *segments;

    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i];
    return (ElfW(Phdr)) {0};
}

static ElfW(Addr) dynamic_value(const struct link_map *library, long tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the load address only if the dynamic section is writable. */
static const void *dynamic_table(const struct link_map *library, long tag)
{
    ElfW(Addr) address = dynamic_value(library, tag);

    if (address && address < library->l_addr)
        address += library->l_addr;
    return (const void *) address;
}

/* Only the hash tables know. In GNU's, the count is where the last chain ends. */
static size_t symbol_count(const struct link_map *library)
{
    const uint32_t *hash = dynamic_table(library, DT_GNU_HASH);

    if (!hash) {
        hash = dynamic_table(library, DT_HASH);
        return hash ? hash[1] : 0;
    }

    uint32_t bucket_count = hash[0], first_symbol = hash[1], filter_words = hash[2], last = 0;
    const uint32_t *buckets = hash + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *hash);
    const uint32_t *chains = buckets + bucket_count;

    for (size_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last)
            last = buckets[i];
    if (!last)
        return 0;
    while (!(chains[last - first_symbol] & 1))
        last++;
    return last + 1;
}

static struct exports exports_of(const struct link_map *library)
{
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    struct exports exports = {0};

    for (size_t i = symbol_count(library); i-- > 0;)
        if (symbols[i].st_shndx != SHN_UNDEF) {
            exports.tls_variable |= ELF64_ST_TYPE(symbols[i].st_info) == STT_TLS;
            exports.malloc |= equal("malloc", names + symbols[i].st_name);
        }
    return exports;
}

struct tls_needs tls_needs_of(const struct link_map *library)
{
    /* A malloc that comes after the C library's is not the one that the process uses. */
    static bool past_libc;
    ElfW(Phdr) segment = tls_segment(library->l_name);
    struct tls_needs needs = {0};

    past_libc |= matches("*/libc.so.6", library->l_name);
    if (!segment.p_memsz)
        return needs;

    bool is_static = dynamic_value(library, DT_FLAGS) & DF_STATIC_TLS;

    if (!is_static) {
        struct exports exports = exports_of(library);

        /* Dynamic TLS comes from malloc, so a malloc that uses it would call itself for ever. */
        needs.excludes_auditing = exports.malloc && !past_libc;
        /* An executable reaches a library's variable only through static TLS. */
        is_static = exports.tls_variable;
    }
    if (is_static) {
        needs.static_bytes = segment.p_memsz + segment.p_align;
        needs.excludes_auditing |= segment.p_align > STATIC_TLS_ALIGNMENT;
    }
    return needs;
}
