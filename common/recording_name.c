#include "common/recording_name.h"

#include "common/bounded_text.h"

static const char prefix[] = "massline.", suffix[] = ".rec";

const char *recording_name(char name[RECORDING_NAME_SIZE], const char *run_id, int64_t pid,
                           int repeat)
{
    struct bounded_text text = bounded_start(name, RECORDING_NAME_SIZE);
    bounded_add(&text, prefix);
    bounded_add(&text, run_id);
    bounded_add(&text, ".");
    if (pid == RECORDING_OF_ANY_PROCESS)
        bounded_add(&text, "*");
    else
        bounded_add_integer(&text, pid);
    if (repeat > 0)
        bounded_add_integer(&text, -repeat);
    bounded_add(&text, suffix);
    return name;
}

bool is_recording_name(const char *name, const char *run_id)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *id = name + strlen(prefix);
    size_t id_length = strspn(id, "0123456789abcdef");
    if (id_length == 0 || id[id_length] != '.' ||
        (run_id && (strlen(run_id) != id_length || memcmp(id, run_id, id_length) != 0)))
        return false;
    const char *pid = id + id_length + 1;
    size_t pid_length = strspn(pid, "0123456789-");
    return pid_length > 0 && strcmp(pid + pid_length, suffix) == 0;
}
