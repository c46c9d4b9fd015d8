/* Presents any profile as a Massif file, and writes that. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/massif/label.h"
#include "analyzer/formats/massif/massif.h"
#include "analyzer/model/estimates.h"

/* For those who read the file with ms_print, which hides the mark. */
#define INCOMPLETE " (INCOMPLETE)"
#define ESTIMATES " (ESTIMATES"

struct massif_draft {
    struct massif_source source; /* Without nodes. */
    struct massif_tree_builder *builder;
    ARRAY(char *) texts;
};

static const char *keep_line(struct massif_draft *draft, char *text)
{
    massif_make_one_line(text);
    array_push(&draft->texts, text);
    return text;
}

static char *join_command(const struct profile *profile)
{
    size_t size = 1;
    for (size_t i = 0; i < profile->command.count; i++)
        size += strlen(profile->command.items[i]) + 1;
    char *line = xcalloc(size, 1);
    char *end = line;
    for (size_t i = 0; i < profile->command.count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), profile->command.items[i]);
    return line;
}

static void draft_snapshot(struct massif_draft *draft, const struct profile *profile, size_t index)
{
    const struct snapshot *from = &profile->snapshots.items[index];
    const struct settings *settings = &profile->settings;
    int64_t time = settings->time_unit == TIME_MS ? from->time_ns / 1000000 : from->time_bytes;
    /* With no heap, only the stacks make a new row. Rows have no trees then, so none is misplaced.
     */
    if (!settings->heap && index > 0 && from->stacks_bytes == from[-1].stacks_bytes)
        return;
    struct massif_snapshot snapshot = {
        .values = {[MASSIF_NUMBER] = (int64_t)draft->source.snapshots.count,
                   [MASSIF_TIME] = time,
                   [MASSIF_HEAP] = settings->heap ? from->heap_bytes : 0,
                   [MASSIF_EXTRA] = settings->heap ? from->extra_bytes : 0,
                   [MASSIF_STACKS] = from->stacks_bytes},
        .time = (double)time};
    if (settings->heap && from->has_sites && (from->peak || from->detailed))
        snapshot.kind = from->peak ? MASSIF_PEAK : MASSIF_DETAILED;
    for (int field = 0; field < MASSIF_FIELD_COUNT; field++)
        snapshot.texts[field] = keep_line(draft, xasprintf("%" PRId64, snapshot.values[field]));
    array_push(&draft->source.snapshots, snapshot);
}

static char *describe(const struct profile *profile)
{
    const char *given = profile->settings.description;
    bool needs_warning = profile->written_by && !profile->complete && !strstr(given, INCOMPLETE);
    char *text = concat(" ", given, needs_warning ? INCOMPLETE : "", NULL);
    if (!profile_is_sampled(profile) || strstr(given, ESTIMATES))
        return text;
    return reconcat(text, text, ESTIMATES ": sampled every ",
                    text_bytes(profile->sampling.interval_bytes).text, "; peak +/- ",
                    text_bytes(profile_peak_margin(profile)).text, " at 95%)", NULL);
}

struct massif_document massif_document_open(const struct profile *profile)
{
    if (profile->massif_source)
        return (struct massif_document){.source = profile->massif_source};
    struct massif_draft *draft = xcalloc(1, sizeof *draft);
    draft->builder = massif_tree_builder_new(profile);
    array_push(&draft->source.descriptions, keep_line(draft, describe(profile)));
    draft->source.command = keep_line(draft, join_command(profile));
    draft->source.time_unit = profile->settings.time_unit;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        draft_snapshot(draft, profile, i);
    return (struct massif_document){.source = &draft->source, .draft = draft};
}

void massif_document_close(struct massif_document *document)
{
    struct massif_draft *draft = document->draft;
    if (!draft)
        return;
    for (size_t i = 0; i < draft->texts.count; i++)
        free(draft->texts.items[i]);
    array_free(&draft->texts);
    array_free(&draft->source.descriptions);
    array_free(&draft->source.snapshots);
    massif_tree_builder_free(draft->builder);
    free(draft);
}

struct massif_tree massif_document_tree(struct massif_document *document, size_t snapshot)
{
    const struct massif_snapshot *taken = &document->source->snapshots.items[snapshot];
    if (taken->kind == MASSIF_EMPTY)
        return (struct massif_tree){0};
    if (document->draft)
        return massif_tree_build(document->draft->builder, snapshot);
    return (struct massif_tree){&document->source->nodes.items[taken->first_node],
                                taken->node_count};
}

/* People read a Massif file with cat and ms_print, which pass every byte on to the terminal. */
static void end_line(const char *text, FILE *stream)
{
    text_put_printable(text, stream);
    fputc('\n', stream);
}

static void write_snapshot(struct massif_document *document, size_t index, FILE *stream)
{
    const struct massif_snapshot *snapshot = &document->source->snapshots.items[index];
    for (int field = 0; field < MASSIF_FIELD_COUNT; field++)
        fprintf(stream, "%s%s%s\n", field <= MASSIF_TIME ? "#-----------\n" : "",
                massif_field_keys[field], snapshot->texts[field]);
    fprintf(stream, "heap_tree=%s\n", massif_tree_words[snapshot->kind]);
    struct massif_tree tree = massif_document_tree(document, index);
    for (size_t i = 0; i < tree.count; i++) {
        const struct massif_node *node = &tree.nodes[i];
        fprintf(stream, "%*sn%" PRIu32 ": %" PRId64, (int)node->depth, "", node->child_count,
                node->bytes);
        end_line(node->label, stream);
    }
}

void massif_write(const struct profile *profile, FILE *stream)
{
    struct massif_document document = massif_document_open(profile);
    const struct massif_source *source = document.source;
    char *mark =
        source->mark ? xstrdup(source->mark) : massif_trailer_new(profile, source->snapshots.count);
    if (mark && source->descriptions.count == 0) {
        fputs("desc: ", stream);
        end_line(mark, stream);
    }
    for (size_t i = 0; i < source->descriptions.count; i++) {
        fputs("desc:", stream);
        text_put_printable(source->descriptions.items[i], stream);
        end_line(mark && i == 0 ? mark : "", stream);
    }
    free(mark);
    fputs("cmd: ", stream);
    end_line(source->command, stream);
    fprintf(stream, "time_unit: %s\n", massif_time_units[source->time_unit]);
    for (size_t i = 0; i < source->snapshots.count && !ferror(stream); i++)
        write_snapshot(&document, i, stream);
    massif_document_close(&document);
}
