#include "analyzer/top/screen.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define NCURSES_NOMACROS
#include <curses.h>

#include "common/system_call.h"

enum { REFRESH_MS = 1000, PAIR_CHART = 1, PAIR_WARNING = 2 };

struct display {
    struct watch *watch;
    struct top_view *view;
    struct terminal terminal;
    bool paused, quit;
    bool has_listed; /* The user has seen the list of processes, so a target's end leads back there.
                      */
    struct error refusal; /* Why the chosen process cannot be shown; or empty. */
};

static int64_t clock_ms(void)
{
    return (int64_t)(monotonic_ns() / 1000000);
}

static void put_line(int row, const char *text, attr_t look)
{
    attrset((int)look);
    mvhline(row, 0, ' ' | look, COLS);
    mvaddstr(row, 0, text);
}

static attr_t look_of_line(int row, struct top_layout layout)
{
    if (row == layout.table_heading || row == layout.children_heading)
        return A_REVERSE;
    if (row >= layout.chart && row < layout.children_heading)
        return COLOR_PAIR(PAIR_CHART);
    if (row >= layout.warnings && row < layout.chart)
        return COLOR_PAIR(PAIR_WARNING) | A_BOLD;
    return row == 0 ? A_BOLD : A_NORMAL;
}

static void print_keys(struct terminal *terminal, const struct display *display)
{
    const struct top_view *view = display->view;
    if (view->lists_processes) {
        terminal_print(terminal, STYLE_PLAIN, "%sq quit   %s", display->paused ? "PAUSED   " : "",
                       display->refusal.message[0] ? display->refusal.message
                                                   : "up, down choose   Enter step in   p pause");
        return;
    }
    terminal_print(
        terminal, STYLE_PLAIN, "%sq quit   %s   m %s   p %s   ", display->paused ? "PAUSED   " : "",
        view->order == TOP_BY_LIVE ? "g by growth" : "l by live bytes",
        view->order == TOP_BY_MAPPED ? "resident" : "mapped", display->paused ? "resume" : "pause");
    if (view->since_start)
        terminal_print(terminal, STYLE_PLAIN, "w chart: whole run");
    else
        terminal_print(terminal, STYLE_PLAIN, "w chart: last %d s", RECENT_SECONDS);
    if (display->watch->process_list.living.count > 1)
        terminal_print(terminal, STYLE_PLAIN, "   c processes");
}

/* The cursor's row is drawn as a heading is. */
static struct top_layout print_list(struct terminal *terminal, const struct display *display)
{
    struct process_list_layout list =
        process_list_print(terminal, &display->watch->process_list, display->view->height);
    return (struct top_layout){list.chart, list.chart, list.table_heading, list.cursor};
}

static void draw(const struct display *display)
{
    char *text = NULL;
    size_t length = 0;
    struct terminal terminal = {
        .out = open_memstream(&text, &length), .width = COLS, .unicode = display->terminal.unicode};
    if (!terminal.out)
        return;
    display->view->height = LINES > 1 ? LINES - 1 : 1;
    struct top_layout layout = display->view->lists_processes
                                   ? print_list(&terminal, display)
                                   : top_frame_print(&terminal, display->watch, display->view);
    print_keys(&terminal, display);
    fclose(terminal.out);

    erase();
    char *rest = text;
    for (int row = 0; rest; row++) {
        const char *line = strsep(&rest, "\n");
        if (!rest)
            put_line(LINES - 1, line, A_REVERSE);
        else if (row < LINES - 1)
            put_line(row, line, look_of_line(row, layout));
    }
    refresh();
    free(text);
}

static void press_in_list(struct display *display, int key)
{
    struct process_list *process_list = &display->watch->process_list;
    if (key == KEY_UP || key == 'k')
        process_list_move_cursor(process_list, -1);
    else if (key == KEY_DOWN || key == 'j')
        process_list_move_cursor(process_list, 1);
    if (key != ERR)
        display->refusal.message[0] = '\0';
    if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT)
        display->view->lists_processes =
            !watch_switch(display->watch, (pid_t)process_list->chosen_pid, &display->refusal);
}

static void press(struct display *display, int key)
{
    if (display->view->lists_processes)
        press_in_list(display, key);
    else if (key == 'c' || key == KEY_LEFT || key == KEY_DOWN)
        display->view->lists_processes = display->has_listed = true;
    if (key == 'q' || key == 'Q' || (key == ERR && !isatty(STDIN_FILENO))) /* A hang-up. */
        display->quit = true;
    else if (key == 'l' || key == 'g')
        display->view->order = key == 'l' ? TOP_BY_LIVE : TOP_BY_GROWTH;
    else if (key == 'm')
        display->view->order =
            display->view->order == TOP_BY_MAPPED ? TOP_BY_RESIDENT : TOP_BY_MAPPED;
    else if (key == 'w')
        display->view->since_start = !display->view->since_start;
    else if (key == 'p' || key == ' ')
        display->paused = !display->paused;
    else if (key == '\f')
        clearok(curscr, true);
}

static bool has_more_to_show(const struct display *display)
{
    const struct watch *watch = display->watch;
    if (display->has_listed && watch->profile->ended.how != ENDED_RUNNING)
        display->view->lists_processes = true;
    return display->view->lists_processes ? watch->process_list.living.count > 0
                                          : watch->profile->ended.how == ENDED_RUNNING;
}

static bool read_anew(const struct display *display, struct error *error)
{
    if (!display->view->lists_processes)
        return watch_read(display->watch, error);
    process_list_read(&display->watch->process_list);
    return true;
}

static bool follow(struct display *display, struct error *error)
{
    int64_t due_ms = clock_ms() + REFRESH_MS;
    draw(display);
    while (!display->quit && has_more_to_show(display)) {
        int64_t start_ms = clock_ms();
        timeout(display->paused ? -1 : (int)(due_ms > start_ms ? due_ms - start_ms : 0));
        int key = getch();
        press(display, key);
        bool due = key == ERR && !display->paused && !display->quit && clock_ms() >= due_ms;
        start_ms = clock_ms();
        if (due && !read_anew(display, error))
            return false;
        if ((due || key != ERR) && !display->quit)
            draw(display);
        if (due) { /* However large the profile, this leaves half a core to others. */
            int64_t cost_ms = clock_ms() - start_ms;
            due_ms = start_ms + (2 * cost_ms > REFRESH_MS ? 2 * cost_ms : REFRESH_MS);
        }
    }
    return true;
}

static bool top_screen_run(struct watch *watch, struct top_view *view, struct error *error)
{
    struct display display = {.watch = watch,
                              .view = view,
                              .has_listed = view->lists_processes,
                              .terminal = terminal_open(stdout)};
    /* From here on, ncurses also restores the terminal on SIGINT, SIGTERM and SIGTSTP. */
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen) {
        error_set(error, "cannot drive a terminal of type '%s'",
                  getenv("TERM") ? getenv("TERM") : "");
        error->hint = "set TERM, or use --once";
        return false;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    if (display.terminal.colour && start_color() == OK && use_default_colors() == OK) {
        init_pair(PAIR_CHART, COLOR_CYAN, -1);
        init_pair(PAIR_WARNING, COLOR_RED, -1);
    }
    bool followed = follow(&display, error);
    endwin();
    delscreen(screen);
    return followed;
}

enum { PLAIN_FUNCTIONS = 15, RATE_SPAN_US = 500000 };

static void print_plainly(const struct watch *watch, enum top_order order)
{
    struct terminal terminal = terminal_open(stdout);
    terminal.colour = false;
    struct top_view view = {.order = order,
                            .since_start = true,
                            .limit = selectors_limit(watch->selectors, PLAIN_FUNCTIONS)};
    top_frame_print(&terminal, watch, &view);
}

static bool show(struct watch *watch, const struct top_options *options, struct error *error)
{
    struct top_view view = {.order = options->order,
                            .lists_processes = options->whole_run,
                            .limit = selectors_limit(watch->selectors, SIZE_MAX)};
    bool is_plain = options->once || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO);
    if (!process_list_open(&watch->process_list, watch->target, error))
        return false;
    if (is_plain && options->whole_run) {
        struct terminal terminal = terminal_open(stdout);
        terminal.colour = false;
        process_list_print(&terminal, &watch->process_list, 0);
        return true;
    }
    if (!watch_read(watch, error))
        return false;
    if (is_plain) {
        if (watch->profile->ended.how == ENDED_RUNNING) {
            usleep(RATE_SPAN_US); /* A rate takes two readings. */
            if (!watch_read(watch, error))
                return false;
        }
    } else if (!top_screen_run(watch, &view, error)) {
        return false;
    } else if (view.lists_processes || watch->profile->ended.how == ENDED_RUNNING) {
        return true; /* The user quit. Otherwise the last frame stays in view. */
    }
    print_plainly(watch, view.order);
    return true;
}

bool top_run(const struct top_options *options, pid_t pid, struct error *error)
{
    struct watch watch = {
        .target = live_target_open(pid, error),
        .symbolizer = symbolizer_new(&(struct symbolizer_options){
            .debug_dirs = options->debug_dirs.items, .debug_dir_count = options->debug_dirs.count}),
        .selectors = &options->selectors,
    };
    bool shown = watch.target && show(&watch, options, error);
    watch_clear(&watch);
    process_list_close(&watch.process_list);
    symbolizer_free(watch.symbolizer);
    live_target_close(watch.target);
    return shown;
}
