/* Parses the lines of a Massif file. It takes what ms_print takes, and also what Valgrind and
 * heaptrack write but ms_print refuses: a command with newlines, a header at the end, seconds. */
#include <math.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/formats/massif/label.h"
#include "analyzer/formats/massif/massif.h"

#define BLANKS " \t\f\v\r"
#define DIGITS "0123456789"

const char *const massif_field_keys[] = {
    "snapshot=", "time=", "mem_heap_B=", "mem_heap_extra_B=", "mem_stacks_B="};
const char *const massif_tree_words[] = {"empty", "detailed", "peak"};
const char *const massif_time_units[] = {
    [TIME_MS] = "ms", [TIME_BYTES] = "B", [TIME_INSTRUCTIONS] = "i"};

struct open_node {
    uint32_t index;
    uint32_t awaited; /* How many of its children are yet to come. */
};

struct reader {
    struct input *input;
    struct profile *profile;
    struct massif_source *source;
    char *line; /* The next one to parse; NULL at the end. */
    bool has_time_unit, in_seconds;
    bool after_rule; /* The line, or the end, follows the dashes that open a snapshot. */
    bool cut_short;
    int64_t promised_snapshots;
    ARRAY(struct open_node) open;
};

/* Moves to the next line that is neither blank nor a comment. */
static void advance(struct reader *reader)
{
    reader->after_rule = false;
    while ((reader->line = input_line(reader->input))) {
        reader->after_rule |= strncmp(reader->line, "#-", 2) == 0;
        char first = reader->line[strspn(reader->line, BLANKS)];
        if (first && first != '#')
            return;
    }
}

/* Returns what follows the key, or NULL if the line does not start with it. */
static char *after(const struct reader *reader, const char *key)
{
    size_t length = strlen(key);
    return reader->line && strncmp(reader->line, key, length) == 0 ? reader->line + length : NULL;
}

/* A fault at the very end of the file only means that the file was cut short. Returns false. */
static bool expected(struct reader *reader, const char *what)
{
    if (reader->line && !reader->input->unterminated)
        return input_fail(reader->input, "expected %s, but found '%.60s'", what, reader->line);
    reader->cut_short = true;
    return false;
}

/* True if the value is that word, give or take blanks and a comment. */
static bool is_word(const char *value, const char *word)
{
    value += strspn(value, BLANKS);
    if (strncmp(value, word, strlen(word)) != 0)
        return false;
    value += strlen(word);
    value += strspn(value, BLANKS);
    return !*value || *value == '#';
}

/* Moves past blanks and a whole number. Anything above LIMIT_FIGURE comes out just above it. */
static bool scan_figure(char **at, int64_t *figure)
{
    *at += strspn(*at, BLANKS);
    const char *first = *at;
    uint64_t value = 0;
    for (; **at >= '0' && **at <= '9'; ++*at)
        value = value > LIMIT_FIGURE ? value : value * 10 + (uint64_t)(**at - '0');
    *figure = value > LIMIT_FIGURE ? LIMIT_FIGURE + 1 : (int64_t)value;
    return *at != first;
}

static bool check_figure(struct reader *reader, int64_t figure)
{
    return figure <= LIMIT_FIGURE ||
           input_fail(reader->input, "the number is larger than the limit of 2^60");
}

static bool scan_time(char **at, struct massif_snapshot *snapshot)
{
    char *first = *at + strspn(*at, BLANKS);
    double time = strtod(first, at);
    if (*at == first || *at > first + strspn(first, DIGITS ".eE+-") || time < 0 || time > 1e300)
        return false;
    snapshot->time = time;
    return true;
}

static bool read_field(struct reader *reader, struct massif_snapshot *snapshot,
                       enum massif_field field)
{
    char *text = after(reader, massif_field_keys[field]);
    char *at = text;
    bool scanned = text && (field == MASSIF_TIME ? scan_time(&at, snapshot)
                                                 : scan_figure(&at, &snapshot->values[field]));
    if (!scanned || !is_word(at, "")) {
        char what[64];
        snprintf(what, sizeof what, "'%s' and a number of 0 or more", massif_field_keys[field]);
        return expected(reader, what);
    }
    if (!check_figure(reader, snapshot->values[field]))
        return false;
    *strchrnul(text, '#') = '\0';
    snapshot->texts[field] = profile_text(reader->profile, text);
    advance(reader);
    return true;
}

static bool read_tree_kind(struct reader *reader, struct massif_snapshot *snapshot)
{
    const char *word = after(reader, "heap_tree=");
    for (int kind = 0; word && kind < MASSIF_TREE_KINDS; kind++) {
        if (is_word(word, massif_tree_words[kind])) {
            snapshot->kind = kind;
            advance(reader);
            return true;
        }
    }
    return expected(reader, "'heap_tree=' and empty, detailed or peak");
}

/* A last line without a newline may have been cut, or just saved that way. Valgrind's labels start
 * with an address or "in", and end with a parenthesis or question mark. */
static bool looks_unfinished(const char *label)
{
    size_t length = strlen(label);
    bool has_address = strncmp(label, " 0x", 3) == 0 && strncmp(label, " 0x0:", 5) != 0;
    return (has_address || strncmp(label, " in ", 4) == 0) && !strchr(")?", label[length - 1]);
}

static bool read_node(struct reader *reader, struct massif_node *node)
{
    bool unterminated = reader->input->unterminated;
    char *at = reader->line ? reader->line + strspn(reader->line, BLANKS) : NULL;
    int64_t child_count;
    if (!at || *at++ != 'n' || !scan_figure(&at, &child_count) || *at++ != ':' ||
        !scan_figure(&at, &node->bytes) || (unterminated && !*at))
        return expected(reader, "a tree node such as 'n0: 100 LABEL'");
    reader->cut_short |= unterminated && looks_unfinished(at);
    if (child_count > LIMIT_ROWS || reader->source->nodes.count >= LIMIT_ROWS)
        return input_fail(reader->input, "more tree nodes than the limit of %d", LIMIT_ROWS);
    if (reader->open.count > LIMIT_DEPTH)
        return input_fail(reader->input, "the tree is deeper than the limit of %d", LIMIT_DEPTH);
    node->child_count = (uint32_t)child_count;
    node->depth = (uint32_t)reader->open.count;
    node->label = profile_text(reader->profile, at);
    return check_figure(reader, node->bytes);
}

/* heaptrack, whose header comes last, announces children that it never writes. */
static bool tree_ends_early(const struct reader *reader)
{
    return !reader->source->command && (after(reader, "snapshot=") || after(reader, "desc:"));
}

static bool read_tree(struct reader *reader)
{
    struct massif_source *source = reader->source;
    do {
        struct massif_node node = {0};
        if (!read_node(reader, &node))
            return false;
        if (reader->open.count > 0)
            reader->open.items[reader->open.count - 1].awaited--;
        array_push(&reader->open, (struct open_node){source->nodes.count, node.child_count});
        array_push(&source->nodes, node);
        advance(reader);
        for (; reader->open.count > 0; reader->open.count--) {
            struct open_node deepest = reader->open.items[reader->open.count - 1];
            if (deepest.awaited > 0 && !tree_ends_early(reader))
                break;
            source->nodes.items[deepest.index].child_count -= deepest.awaited;
        }
    } while (reader->open.count > 0);
    return true;
}

static bool read_snapshot(struct reader *reader)
{
    struct massif_source *source = reader->source;
    if (source->snapshots.count >= LIMIT_SNAPSHOTS)
        return input_fail(reader->input, "more snapshots than the limit of %d", LIMIT_SNAPSHOTS);
    struct massif_snapshot snapshot = {.first_node = source->nodes.count};
    for (int field = 0; field < MASSIF_FIELD_COUNT; field++)
        if (!read_field(reader, &snapshot, field))
            return false;
    if (!read_tree_kind(reader, &snapshot) || (snapshot.kind != MASSIF_EMPTY && !read_tree(reader)))
        return false;
    snapshot.node_count = source->nodes.count - snapshot.first_node;
    array_push(&source->snapshots, snapshot);
    return true;
}

/* Valgrind writes the newlines of a command as they are, so it may run over several lines. */
static bool read_command(struct reader *reader)
{
    const char *text = after(reader, "cmd:");
    if (!text)
        return expected(reader, "'cmd:'");
    ARRAY(char) command = {0};
    text += strspn(text, BLANKS);
    do {
        array_reserve(&command, command.count + strlen(text) + 1);
        if (command.count > 0)
            command.items[command.count - 1] = ' ';
        command.count = (size_t)(stpcpy(command.items + command.count, text) - command.items) + 1;
        advance(reader);
        text = reader->line;
    } while (text && !after(reader, "time_unit:") && !after(reader, "snapshot=") &&
             command.count <= (size_t)LIMIT_LINE_MIB << 20);
    reader->source->command = profile_text(reader->profile, command.items);
    array_free(&command);
    return true;
}

static bool read_time_unit(struct reader *reader)
{
    const char *word = after(reader, "time_unit:");
    reader->in_seconds = word && is_word(word, "s");
    for (int unit = 0; word && unit <= TIME_INSTRUCTIONS; unit++) {
        if (is_word(word, massif_time_units[unit]) || (unit == TIME_MS && reader->in_seconds)) {
            reader->source->time_unit = unit;
            reader->has_time_unit = true;
            advance(reader);
            return true;
        }
    }
    return expected(reader, "'time_unit:' and i, ms, s or B");
}

static bool read_description(struct reader *reader, char *text)
{
    char *mark = reader->source->mark ? NULL : massif_trailer_find(text);
    if (mark) {
        if (!massif_trailer_read(mark, reader->profile, &reader->promised_snapshots))
            return expected(reader, "a whole JSON object after '#massline'");
        reader->source->mark = profile_text(reader->profile, mark);
        *mark = '\0';
    }
    array_push(&reader->source->descriptions, profile_text(reader->profile, text));
    return true;
}

static bool read_header(struct reader *reader)
{
    for (char *text; (text = after(reader, "desc:")); advance(reader))
        if (!read_description(reader, text))
            return false;
    return read_command(reader) && read_time_unit(reader);
}

static void read_snapshots(struct reader *reader)
{
    while (reader->line && (reader->has_time_unit || !after(reader, "desc:")) &&
           read_snapshot(reader))
        continue;
}

static void convert_seconds(struct reader *reader)
{
    for (size_t i = 0; i < reader->source->snapshots.count; i++) {
        struct massif_snapshot *snapshot = &reader->source->snapshots.items[i];
        snapshot->time = round(snapshot->time * 1000);
        char *text = xasprintf("%.0f", snapshot->time);
        snapshot->texts[MASSIF_TIME] = profile_text(reader->profile, text);
        free(text);
    }
}

static void read_lines(struct reader *reader)
{
    advance(reader);
    if (!after(reader, "snapshot=")) {
        if (read_header(reader))
            read_snapshots(reader);
        return;
    }
    read_snapshots(reader);
    if (!read_header(reader))
        input_fail(reader->input, "the file has no 'cmd:' and 'time_unit:' lines");
    else if (reader->line)
        expected(reader, "the end of the file");
}

static void free_source(void *object)
{
    struct massif_source *source = object;
    array_free(&source->descriptions);
    array_free(&source->snapshots);
    array_free(&source->nodes);
    free(source);
}

bool massif_read(struct input *input, struct profile *profile)
{
    struct massif_source *source = xcalloc(1, sizeof *source);
    profile->massif_source = source;
    profile_adopt(profile, source, free_source);
    struct reader reader = {.input = input, .profile = profile, .source = source};
    read_lines(&reader);
    array_free(&reader.open);
    if (source->snapshots.count == 0)
        input_fail(input, "the file ends before its first whole snapshot");
    if (input->failed)
        return false;
    if (reader.in_seconds)
        convert_seconds(&reader);
    if (reader.cut_short || reader.after_rule || input->cut_short ||
        (int64_t)source->snapshots.count < reader.promised_snapshots) {
        profile->complete = false;
        profile_warn(profile, "file_cut_short", 1,
                     "the file is cut short at line %zu; whole snapshots before that: %zu",
                     input->line_number, source->snapshots.count);
    }
    input->line_number = 0;
    return massif_derive_model(input, profile);
}
