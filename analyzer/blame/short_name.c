#include "analyzer/blame/short_name.h"

#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/text.h"

enum { LONGEST_KEPT_ARGUMENTS = 14, RUST_HASH_DIGITS = 16 };

/* The output is never longer than the input. */
struct shortener {
    const char *name, *at;
    char *start, *out;
    bool may_have_return_type;
};

static bool skip(struct shortener *state, const char *text)
{
    size_t length = strlen(text);
    if (strncmp(state->at, text, length) != 0)
        return false;
    state->at += length;
    return true;
}

static void copy(struct shortener *state, size_t length)
{
    state->out = mempcpy(state->out, state->at, length);
    state->at += length;
}

/* Returns the length of the bracketed text that starts here, or 0 if it never closes. */
static size_t bracketed_length(const char *text, char closing)
{
    int depth = 0;
    for (const char *at = text; *at; at++) {
        if (*at == *text)
            depth++;
        else if (*at == closing && at[-1] != '-' && --depth == 0)
            return (size_t)(at - text) + 1;
    }
    return 0;
}

/* The '<' of template arguments may follow the symbol at once, as in "operator+<char>". */
static size_t operator_symbol_length(const char *text)
{
    size_t length = strspn(text, "+-*/%^&|~!=>,[]");
    if (length > 0)
        return length;
    if (starts_with(text, "<<=") || starts_with(text, "<=>"))
        return 3;
    return starts_with(text, "<<") || starts_with(text, "<=") ? 2 : *text == '<';
}

static bool take_operator(struct shortener *state)
{
    const char *at = state->at;
    size_t length = strlen("operator");
    if (strncmp(at, "operator", length) != 0 || text_is_in_word(at[length]) ||
        (at > state->name && text_is_in_word(at[-1])))
        return false;
    if (strncmp(at + length, "()", 2) == 0)
        length += 2;
    else if (at[length] == ' ')
        length += strcspn(at + length, "(<");
    else
        length += operator_symbol_length(at + length);
    copy(state, length);
    if (strncmp(state->at, " <", 2) == 0)
        state->at++;
    return true;
}

static bool is_clone_suffix(const char *text)
{
    static const char *const suffixes[] = {" [clone ", ".constprop.", ".isra.", ".part.",
                                           ".llvm.",   ".lto_priv.",  ".cold."};
    if (*text != '.' && *text != ' ')
        return false;
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++)
        if (strncmp(text, suffixes[i], strlen(suffixes[i])) == 0)
            return true;
    return strcmp(text, ".cold") == 0;
}

char *name_without_clone_suffix(const char *name)
{
    size_t length = 0;
    while (name[length] && !is_clone_suffix(name + length))
        length++;
    return xstrndup(name, length);
}

static bool drop_noise(struct shortener *state)
{
    if (skip(state, "(anonymous namespace)::") || skip(state, "__cxx11::"))
        return true;
    if (skip(state, "[abi:")) {
        state->at += strcspn(state->at, "]");
        skip(state, "]");
        return true;
    }
    bool rust_hash = strncmp(state->at, "::h", 3) == 0 &&
                     strspn(state->at + 3, "0123456789abcdef") == RUST_HASH_DIGITS;
    if (rust_hash || skip(state, "@@") || skip(state, "@GLIBC") || is_clone_suffix(state->at)) {
        state->at += strlen(state->at);
        return true;
    }
    return false;
}

static void take_parentheses(struct shortener *state)
{
    size_t length = bracketed_length(state->at, ')');
    if (!length) {
        copy(state, strlen(state->at));
    } else if (state->at == state->name || state->at[-1] == '.') {
        copy(state, length); /* "(below main)", and Go's "main.(*T).f". */
    } else {
        state->at += length;
        while (skip(state, " const") || skip(state, " volatile") || skip(state, " &&") ||
               skip(state, " &"))
            ;
    }
}

static void take_template_arguments(struct shortener *state)
{
    size_t length = bracketed_length(state->at, '>');
    if (!length) {
        copy(state, strlen(state->at));
    } else if (length <= LONGEST_KEPT_ARGUMENTS) {
        copy(state, length);
    } else {
        state->at += length;
        state->out = stpcpy(state->out, "<>");
    }
}

static void take_next(struct shortener *state)
{
    if (take_operator(state) || drop_noise(state))
        return;
    if (*state->at == '(') {
        take_parentheses(state);
    } else if (*state->at == '<') {
        take_template_arguments(state);
    } else if (*state->at == ' ' && state->may_have_return_type && state->at[1]) {
        state->at++;
        state->out = state->start;
    } else {
        copy(state, 1);
    }
}

/* Rust's "<Type as Trait>::method" gives "Type::method". */
static void take_rust_type(struct shortener *state)
{
    size_t length = bracketed_length(state->at, '>');
    if (!length)
        return;
    const char *closing = state->at + length - 1;
    for (state->at++; state->at < closing && strncmp(state->at, " as ", 4) != 0;)
        take_next(state);
    if (state->at <= closing)
        state->at = closing + 1;
}

char *short_name(const char *name)
{
    struct shortener state = {.name = name, .at = name, .start = xmalloc(strlen(name) + 1)};
    state.out = state.start;
    if (*name == '<')
        take_rust_type(&state);
    else /* Only a template's name spells out its return type. */
        state.may_have_return_type = strstr(name, ">(") != NULL;
    while (*state.at)
        take_next(&state);
    *state.out = '\0';
    if (state.out == state.start)
        memcpy(state.start, name, strlen(name) + 1);
    return state.start;
}
