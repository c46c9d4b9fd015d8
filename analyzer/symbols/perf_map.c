#include "analyzer/symbols/symbolizer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/process.h"

enum { LONGEST_LINE = 4096, LARGEST_FILE = 1 << 30, CLOCK_SLACK_US = 50000 };

struct wanted {
    uint64_t address;
    uint32_t frame;
    uint32_t next; /* Leads to the first entry from here on that is still nameless. */
};

/* A line, by the addresses that it covers. */
struct claim {
    uint32_t first, end;
    char *name;
};

struct search {
    ARRAY(struct wanted) wanted; /* By address. */
    ARRAY(struct claim) claims;
    bool names_interpreted; /* V8 has given the functions that it interprets code of their own. */
};

static int compare_wanted(const void *left, const void *right)
{
    const struct wanted *a = left;
    const struct wanted *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void list_wanted(const struct profile *profile, struct search *search)
{
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        uint64_t bias = frame->module == NO_ID ? 0 : profile->modules.items[frame->module].bias;
        if (frame->kind == FRAME_CODE && !frame->location_count &&
            frame->offset == frame->function_offset)
            array_push(&search->wanted, (struct wanted){bias + frame->offset, i, 0});
    }
    if (search->wanted.count)
        qsort(search->wanted.items, search->wanted.count, sizeof(struct wanted), compare_wanted);
    for (uint32_t i = 0; i < search->wanted.count; i++)
        search->wanted.items[i].next = i;
}

static uint32_t first_from(const struct search *search, uint64_t address)
{
    uint32_t low = 0, high = (uint32_t)search->wanted.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (search->wanted.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct perf_map_origin perf_map_origin_of(pid_t pid)
{
    struct process_state state;
    char *status = proc_text(pid, "status"), *path = proc_path(pid, "root/tmp");
    const char *ids = strstr(status, "\nNSpid:"), *users = strstr(status, "\nUid:");
    struct perf_map_origin origin = {.folder = -1};
    if (ids && users && process_read_state(pid, &state)) {
        /* The ids go from our namespace to the process's own, and the last Uid is the one that owns
         * new files.
         */
        const char *own_id = memrchr(ids, '\t', strcspn(ids + 1, "\n") + 1);
        const char *file_user = memrchr(users, '\t', strcspn(users + 1, "\n") + 1);
        struct timespec now, since_boot;
        clock_gettime(CLOCK_REALTIME, &now);
        clock_gettime(CLOCK_BOOTTIME, &since_boot);
        origin = (struct perf_map_origin){
            .folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
            .pid = own_id ? strtol(own_id, NULL, 10) : pid,
            .owner = file_user ? (uid_t)strtoul(file_user, NULL, 10) : 0,
            .started_at_us = (now.tv_sec - since_boot.tv_sec) * 1000000 +
                             (now.tv_nsec - since_boot.tv_nsec) / 1000 +
                             state.start_ticks * (1000000 / sysconf(_SC_CLK_TCK))};
    }
    free(status);
    free(path);
    return origin;
}

static FILE *open_map(const struct perf_map_origin *origin)
{
    char path[sizeof "/tmp/perf-.map" + 20];
    snprintf(path, sizeof path, "%sperf-%" PRId64 ".map", origin->folder < 0 ? "/tmp/" : "",
             origin->pid);
    int file =
        openat(origin->folder, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    bool is_fit = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                  (status.st_uid == origin->owner || status.st_uid == 0) &&
                  status.st_size <= LARGEST_FILE && origin->started_at_us != UNMEASURED &&
                  (double)status.st_mtim.tv_sec * 1e6 + (double)status.st_mtim.tv_nsec / 1e3 >=
                      (double)(origin->started_at_us - CLOCK_SLACK_US);
    FILE *stream = is_fit ? fdopen(file, "r") : NULL;
    if (!stream && file >= 0)
        close(file);
    return stream;
}

/* False at the end. A line that has no end yet is left out, and a long one is cut. */
static bool read_line(FILE *stream, char line[LONGEST_LINE], size_t *budget)
{
    size_t length = 0;
    for (int byte; *budget > 0 && (byte = getc_unlocked(stream)) != EOF; --*budget) {
        if (byte == '\n') {
            line[length - (length > 0 && line[length - 1] == '\r')] = '\0';
            --*budget;
            return true;
        }
        if (length < LONGEST_LINE - 1)
            line[length++] = (char)(byte ? byte : '?');
    }
    return false;
}

/* Returns what follows the number and its space, or NULL. */
static char *take_number(char *text, uint64_t *number)
{
    char *end = text;
    *number = text && isxdigit((unsigned char)*text) ? strtoull(text, &end, 16) : 0;
    return end != text && *end == ' ' && *number != UINT64_MAX ? end + 1 : NULL;
}

/* A line is "START SIZE NAME". */
static void read_claims(FILE *stream, struct search *search)
{
    char line[LONGEST_LINE];
    for (size_t budget = LARGEST_FILE; read_line(stream, line, &budget);) {
        uint64_t start, size;
        const char *name = take_number(take_number(line, &start), &size);
        if (!name || !*name || start + size < start)
            continue;
        struct claim claim = {first_from(search, start), first_from(search, start + size), NULL};
        if (claim.first < claim.end) {
            search->names_interpreted |= strstr(name, ":~") != NULL;
            claim.name = xstrdup(name);
            array_push(&search->claims, claim);
        }
    }
}

/* Takes ":NUMBER" off the end of the text. 0 if there is none. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* Both a function's name and a path may hold spaces. */
static char *find_script(char *text)
{
    for (char *space = text; (space = strchr(space, ' ')); space++)
        if (space[1] == '/' || strncmp(space, " node:", 6) == 0 || strncmp(space, " file:", 6) == 0)
            return space;
    return strrchr(text, ' ');
}

/* Java's names are like "void a.B.c(int)". */
static char *skip_java_type(char *name)
{
    char *method = name + strcspn(name, " (");
    if (*method++ != ' ')
        return name;
    size_t length = strcspn(method, " (:");
    return method[length] == '(' && memchr(method, '.', length) ? method : name;
}

/* V8 writes "JS:*name script:line:column", with a mark for the compiler's tier, which would split
 * one function into several. The line is that of the definition, not of any call. */
static struct location parse_name(struct profile *profile, char *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Eval:", "Script:"};
    struct location location = {0};
    text_make_printable(name);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        char *script = strncmp(name, kinds[i], strlen(kinds[i])) == 0 ? find_script(name) : NULL;
        if (!script)
            continue;
        *script++ = '\0';
        uint32_t last = cut_number(script), before = cut_number(script);
        name += strlen(kinds[i]);
        name += strspn(name, "~^+*'");
        location.file = location.defining_file = profile_text(profile, *script ? script : NULL);
        location.defining_line = before ? before : last;
        break;
    }
    name = location.file ? name : skip_java_type(name);
    location.function = location.qualified = profile_text(profile, *name ? name : "(anonymous)");
    return location;
}

static uint32_t next_nameless(struct search *search, uint32_t from)
{
    struct wanted *wanted = search->wanted.items;
    uint32_t found = from;
    while (found < search->wanted.count && wanted[found].next != found)
        found = wanted[found].next;
    for (uint32_t next; from != found; from = next) {
        next = wanted[from].next;
        wanted[from].next = found;
    }
    return found;
}

/* A later line replaces an earlier one, so the last come first, and each frame is named once. */
static void apply_claims(struct profile *profile, struct search *search)
{
    while (search->claims.count > 0) {
        struct claim claim = search->claims.items[--search->claims.count];
        uint32_t at = next_nameless(search, claim.first);
        /* Once V8 names interpreted functions, only those precompiled in node's snapshot use this
         * entry. */
        if (search->names_interpreted &&
            strcmp(claim.name, "Builtin:InterpreterEntryTrampoline") == 0)
            snprintf(claim.name, strlen(claim.name), "Builtin:PrecompiledScript");
        struct location location =
            at < claim.end ? parse_name(profile, claim.name) : (struct location){0};
        for (; at < claim.end; at = next_nameless(search, at)) {
            struct frame *frame = &profile->frames.items[search->wanted.items[at].frame];
            frame->first_location = (uint32_t)profile->locations.count;
            frame->location_count = 1;
            array_push(&profile->locations, location);
            search->wanted.items[at].next = at + 1;
        }
        free(claim.name);
    }
}

void perf_map_name_frames(struct profile *profile, const struct perf_map_origin *origin)
{
    struct search search = {0};
    list_wanted(profile, &search);
    FILE *stream = search.wanted.count ? open_map(origin) : NULL;
    if (stream) {
        read_claims(stream, &search);
        fclose(stream);
        apply_claims(profile, &search);
    }
    array_free(&search.wanted);
    array_free(&search.claims);
}
