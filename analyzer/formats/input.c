#include "analyzer/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 * 1024 };

bool input_fail(struct input *input, const char *format, ...)
{
    if (input->failed)
        return false;
    input->failed = true;
    va_list arguments;
    va_start(arguments, format);
    char *cause = xvasprintf(format, arguments);
    va_end(arguments);
    if (input->line_number)
        error_set(input->error, "%s:%zu: %s", input->name, input->line_number, cause);
    else
        error_set(input->error, "%s: %s", input->name, cause);
    free(cause);
    return false;
}

static bool check_size(struct input *input, uint64_t bytes)
{
    return bytes <= (uint64_t)LIMIT_FILE_GIB << 30 ||
           input_fail(input, "the file is larger than the limit of %d GiB", LIMIT_FILE_GIB);
}

/* False at the end of the file, and after a failure. */
static bool read_chunk(struct input *input)
{
    array_reserve(&input->buffer, input->buffer.count + CHUNK_BYTES + 1);
    int length = gzread(input->file, input->buffer.items + input->buffer.count, CHUNK_BYTES);
    int status;
    gzerror(input->file, &status);
    if (length < 0 || (status != Z_OK && status != Z_BUF_ERROR)) {
        input->buffer.items[input->buffer.count] = '\0';
        return input_fail(input, "%s",
                          status == Z_ERRNO ? strerror(errno) : "the gzip data is damaged");
    }
    input->cut_short |= status == Z_BUF_ERROR;
    input->buffer.count += (size_t)length;
    input->buffer.items[input->buffer.count] = '\0';
    input->total_bytes += (uint64_t)length;
    return length > 0 && check_size(input, input->total_bytes);
}

bool input_open(struct input *input, const char *path, struct error *error)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct input){.name = standard ? "standard input" : path, .error = error};
    int descriptor = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_set(error, "cannot read '%s': %s", input->name, strerror(errno));
    input->file = gzdopen(descriptor, "r");
    if (!input->file)
        xmalloc_failed(sizeof *input->file);
    struct stat file;
    input->stored_bytes = fstat(descriptor, &file) == 0 ? (uint64_t)file.st_size : 0;
    read_chunk(input);
    if (strncmp(input->buffer.items, "\xEF\xBB\xBF", 3) == 0)
        input->position = 3;
    return !input->failed;
}

bool input_check_size(struct input *input)
{
    return check_size(input, input->stored_bytes);
}

void input_close(struct input *input)
{
    if (input->file)
        gzclose(input->file);
    array_free(&input->buffer);
}

/* Returns the length of the next line, having brought all of it, or too much, into the buffer. */
static size_t buffer_line(struct input *input)
{
    for (size_t searched = 0;;) {
        char *line = input->buffer.items + input->position;
        size_t available = input->buffer.count - input->position;
        const char *newline = memchr(line + searched, '\n', available - searched);
        if (newline)
            return (size_t)(newline - line);
        searched = available;
        memmove(input->buffer.items, line, available);
        input->buffer.count = available;
        input->position = 0;
        if (available > (size_t)LIMIT_LINE_MIB << 20 || !read_chunk(input))
            return available;
    }
}

char *input_line(struct input *input)
{
    if (input->failed)
        return NULL;
    size_t length = buffer_line(input);
    bool unterminated = input->position + length == input->buffer.count;
    if (input->failed || (unterminated && length == 0))
        return NULL;
    char *line = input->buffer.items + input->position;
    input->position += length + !unterminated;
    input->unterminated = unterminated;
    input->line_number++;
    if (length > (size_t)LIMIT_LINE_MIB << 20)
        input_fail(input, "the line is longer than the limit of %d MiB", LIMIT_LINE_MIB);
    else if (memchr(line, '\0', length))
        input_fail(input, "the line holds a NUL byte");
    while (length > 0 && line[length - 1] == '\r')
        length--;
    line[length] = '\0';
    return input->failed ? NULL : line;
}

bool input_read_all(struct input *input)
{
    while (read_chunk(input))
        continue;
    return !input->failed;
}
