#include "analyzer/html/page.h"

#include <string.h>

#include "analyzer/html/page_data.h"
#include "analyzer/html/run_page.h"

#define SOURCE(name) ".incbin \"analyzer/html/page/" name "\"\n"
#define EMBED(symbol, sources)                                                                     \
    extern const char(symbol)[] __attribute__((visibility("hidden")));                             \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" sources                     \
            ".byte 0\n.popsection")

EMBED(page_markup, SOURCE("page.html"));
EMBED(page_style, SOURCE("page.css"));

#define COMMON_SCRIPT                                                                              \
    SOURCE("header.js") SOURCE("format.js") SOURCE("dom.js") SOURCE("view.js") SOURCE("chart.js")

EMBED(profile_body, SOURCE("profile.html"));
EMBED(profile_script,
      COMMON_SCRIPT SOURCE("data.js") SOURCE("state.js") SOURCE("selection.js")
          SOURCE("stack_view.js") SOURCE("legend.js") SOURCE("timeline.js") SOURCE("line_tree.js")
              SOURCE("flame.js") SOURCE("calls.js") SOURCE("table.js") SOURCE("main.js"));
EMBED(run_body, SOURCE("run.html"));
EMBED(run_script, COMMON_SCRIPT SOURCE("run.js"));

/* Writes the markup up to the mark, and returns what follows that. */
static const char *write_until(const char *markup, const char *mark, FILE *out)
{
    const char *end = strstr(markup, mark);
    fwrite(markup, 1, (size_t)(end - markup), out);
    return end + strlen(mark);
}

/* With no '<' in it, no name can close the script element or open a comment. */
static void write_data(struct json_object *data, FILE *out)
{
    const char *text = json_object_to_json_string_ext(data, JSON_C_TO_STRING_PLAIN |
                                                                JSON_C_TO_STRING_NOSLASHESCAPE);
    for (; *text; text++) {
        if (*text == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(*text, out);
    }
}

/* Releases the data. */
static void write_page(const char *body, struct json_object *data, const char *script, FILE *out)
{
    const char *markup = write_until(page_markup, "@STYLE@", out);
    fputs(page_style, out);
    markup = write_until(markup, "@BODY@", out);
    fputs(body, out);
    markup = write_until(markup, "@DATA@", out);
    write_data(data, out);
    markup = write_until(markup, "@SCRIPT@", out);
    fputs(script, out);
    fputs(markup, out);
    json_object_put(data);
}

void page_write(const struct page_request *request, FILE *out)
{
    write_page(profile_body, page_data_build(request), profile_script, out);
}

void page_write_run(const struct run_files *files, const struct selectors *selectors, FILE *out)
{
    write_page(run_body, run_page_data(files, selectors), run_script, out);
}
