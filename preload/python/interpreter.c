#include "preload/python/interpreter.h"

#include <string.h>

#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/lock.h"
#include "preload/store/owner.h"

struct python python;
_Thread_local bool python_is_allocating;

static const struct link_map *adopted, *refused;
static const char *(*ask_allocator_name)(void);
static void *(*pymalloc)(void *context, size_t size);
static void (*destroy_code)(void *code);
static bool is_destructor_ours; /* Or is another tool's, which calls ours. */
static _Atomic uint64_t salts_made;
static char version[REC_PYTHON_VERSION_SIZE];

static void renew_salt(_Atomic uint64_t *salt)
{
    uint64_t value = ++salts_made * 0x9E3779B97F4A7C15U;
    atomic_store_explicit(salt, (value ^ value >> 29) * 0xBF58476D1CE4E5B9U, memory_order_relaxed);
}

/* Callbacks run while the object dies, and may allocate with its frame still on the stack. Without
 * the GIL, another thread may have its address again before this returns. */
static void destroy_code_and_note(void *code)
{
    renew_salt(python_salt_place((uintptr_t)code));
    destroy_code(code);
    renew_salt(python_salt_place((uintptr_t)code));
}

static uintptr_t defined_in(const struct link_map *module, const char *name)
{
    const Elf64_Sym *symbol = symbols_find(module, name);
    return symbol && symbol->st_shndx != SHN_UNDEF ? module->l_addr + symbol->st_value : 0;
}

/* A program that names a library's variable gets a copy, which the library then uses too. */
static uintptr_t variable_of(const struct link_map *module, const char *name)
{
    const struct link_map *program = module;
    while (program->l_prev)
        program = program->l_prev;
    uintptr_t copy = defined_in(program, name);
    return copy ? copy : defined_in(module, name);
}

static bool find_function(void *pointer, const struct link_map *module, const char *name)
{
    uintptr_t address = defined_in(module, name);
    memcpy(pointer, &address, sizeof address);
    return address != 0;
}

static bool find_symbols(const struct link_map *module)
{
    python.code_type = variable_of(module, "PyCode_Type");
    python.text_type = variable_of(module, "PyUnicode_Type");
    python.bytes_type = variable_of(module, "PyBytes_Type");
    return python.code_type && python.text_type && python.bytes_type &&
           (find_function(&python.running_thread, module, "PyThreadState_GetUnchecked") ||
            find_function(&python.running_thread, module, "_PyThreadState_UncheckedGet")) &&
           (find_function(&python.is_finalizing, module, "Py_IsFinalizing") ||
            find_function(&python.is_finalizing, module, "_Py_IsFinalizing")) &&
           find_function(&python.own_thread, module, "PyGILState_GetThisThreadState") &&
           find_function(&python.is_initialized, module, "Py_IsInitialized") &&
           find_function(&ask_allocator_name, module, "_PyMem_GetCurrentAllocatorName") &&
           find_function(&python.get_allocator, module, "PyMem_GetAllocator") &&
           find_function(&python.set_allocator, module, "PyMem_SetAllocator");
}

/* The layouts of a version settle with its first release candidate. */
static const struct python_layout *layout_of_version(bool is_free_threaded)
{
    unsigned minor = 0;
    for (const char *at = version + 2; *at >= '0' && *at <= '9'; at++)
        minor = minor * 10 + (unsigned)(*at - '0');
    return strncmp(version, "3.", 2) == 0 && !strpbrk(version, "ab")
               ? python_layout_of(minor, is_free_threaded)
               : NULL;
}

static bool agrees_with(const struct link_map *module, const struct python_layout *layout)
{
    static const char cookie[] = "xdebugpy";
    if (python_word(python.code_type, PYTHON_TYPE_SIZE + layout->longer_header) !=
        layout->at.instructions)
        return false;
    if (!layout->published.instructions)
        return true;
    uintptr_t runtime = variable_of(module, "_PyRuntime");
    if (!runtime || memcmp((const char *)runtime, cookie, strlen(cookie)) != 0)
        return false;
    for (size_t field = 0; field < sizeof layout->at; field += sizeof(size_t))
        if (python_word(runtime, python_word((uintptr_t)&layout->published, field)) !=
            python_word((uintptr_t)&layout->at, field))
            return false;
    return true;
}

static _Atomic uintptr_t *code_destructor(void)
{
    return (_Atomic uintptr_t *)(python.code_type + PYTHON_TYPE_DEALLOC +
                                 python.layout.longer_header);
}

static bool examine(const struct link_map *module)
{
    /* Only builds without the GIL have the first, and only debug builds the second. */
    const struct python_layout *layout = layout_of_version(defined_in(module, "_Py_DecRefShared"));
    if (!layout || defined_in(module, "_Py_NegativeRefcount") || !find_symbols(module) ||
        !agrees_with(module, layout))
        return false;
    python.layout = *layout;
    pymalloc = NULL;
    python.range = module_range(module->l_ld);
    for (size_t i = 0; i < PYTHON_SALTS; i++)
        renew_salt(&python.salts[i]);
    if (!is_destructor_ours) {
        is_destructor_ours = true;
        destroy_code = (void (*)(void *))(uintptr_t)*code_destructor();
        *code_destructor() = (uintptr_t)destroy_code_and_note;
    }
    return true;
}

bool python_adopt(const struct link_map *module)
{
    const char *(*get_version)(void);
    if (!module || adopted || module == refused ||
        !find_function(&get_version, module, "Py_GetVersion"))
        return false;
    const char *text = get_version();
    size_t length = strcspn(text, " ");
    lock_take();
    bool is_first = !adopted;
    if (is_first) {
        memset(version, 0, sizeof version);
        memcpy(version, text, length < sizeof version ? length : sizeof version - 1);
        *(examine(module) ? &adopted : &refused) = module;
        python.is_known = adopted != NULL;
        python_show();
    }
    lock_release();
    return is_first && adopted;
}

/* 3.12 answers under a lock that exists only while it is started. Until then its default is known
 * from the first look, and its debugging hooks by the letter that their context opens with. */
const char *python_allocator_name(void)
{
    if (python.layout.minor != 12 || python.is_initialized())
        return ask_allocator_name();
    struct python_allocator raw, objects;
    python.get_allocator(PYTHON_DOMAIN_RAW, &raw);
    python.get_allocator(PYTHON_DOMAIN_OBJECTS, &objects);
    uintptr_t context = (uintptr_t)objects.context;
    if (!python_holds((uintptr_t)objects.malloc))
        return NULL;
    if (!pymalloc && !context && objects.malloc != raw.malloc)
        pymalloc = objects.malloc;
    if (context && python_holds(context) && python_byte(context, 0) == 'o')
        return ((const struct python_allocator *)(context + PYTHON_DEBUG_ALLOCATOR))->malloc ==
                       pymalloc
                   ? "pymalloc_debug"
                   : NULL;
    return !context && objects.malloc == pymalloc ? "pymalloc" : NULL;
}

void python_show(void)
{
    struct rec_header *header = owner_header();
    memcpy(header->python_version, version, sizeof version);
    header->python = adopted ? REC_PYTHON_READ : refused ? REC_PYTHON_REFUSED : REC_NO_PYTHON;
}

void python_forget_if_unloaded(void)
{
    if (!adopted || module_at((const void *)python.range.start) == adopted)
        return;
    python.is_known = false;
    python.may_be_hooked = is_destructor_ours = false;
    adopted = NULL;
}

void python_let_go(void (*reset)(void))
{
    uintptr_t ours = (uintptr_t)destroy_code_and_note;
    void (*original)(void *code) = destroy_code;
    bool stays =
        is_destructor_ours &&
        !(adopted && atomic_compare_exchange_strong(code_destructor(), &ours, (uintptr_t)original));
    reset();
    destroy_code = original;
    is_destructor_ours = stays;
}
