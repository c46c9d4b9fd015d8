#include "preload/patch/cpython.h"

#include <string.h>

#include "preload/loader/symbols.h"
#include "preload/os/basics.h"

enum { SEARCHED_WORDS = 1024 };

static const struct patch_plan *patches;
static _Atomic uintptr_t *words, *watched; /* The second is one of the table's pointers. */
static _Atomic uintptr_t watched_value;

static uintptr_t target_of_jump(uintptr_t address)
{
    int32_t distance;
    memcpy(&distance, (const char *)address + 1, sizeof distance);
    return address + JUMP_BYTES + (uintptr_t)distance;
}

/* Its debugging hooks keep what they wrap just behind the table. */
static void redirect(void)
{
    for (const struct patch *patch = patches->patches; patch < patches->patches + patches->count;
         patch++) {
        for (size_t i = 0; i < SEARCHED_WORDS && strncmp(patch->name, "_Py", strlen("_Py")) == 0;
             i++) {
            if (words[i] == patch->address &&
                atomic_compare_exchange_strong(&words[i], &(uintptr_t){patch->address},
                                               target_of_jump(patch->address)) &&
                !watched)
                watched = &words[i];
        }
    }
    watched_value = watched ? *watched : 0;
}

/* The table lies near the start of _PyRuntime, of which the program may hold the copy in use. */
void cpython_redirect_table(const struct link_map *module, const struct patch_plan *plan)
{
    const struct link_map *holder = symbols_first_definer(_r_debug.r_map, "_PyRuntime");
    if (!holder || symbols_first_definer(module, "_Py_DecRefShared") != module)
        return;
    const Elf64_Sym *runtime = symbols_find(holder, "_PyRuntime");
    if (runtime->st_size < SEARCHED_WORDS * sizeof *words)
        return;
    words = (_Atomic uintptr_t *)(holder->l_addr + runtime->st_value);
    patches = plan;
    watched = NULL;
    redirect();
}

void cpython_keep_table_redirected(void)
{
    if (watched && unlikely(*watched != watched_value))
        redirect();
}
