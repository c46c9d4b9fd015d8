#include "analyzer/blame/library_code.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/model/python_frames.h"

/* Each list is of wildcard patterns, separated by spaces. */

static const char library_modules[] =
    "libc.so* libc-2.* ld-linux* ld-2.* libpthread[.-]* libdl[.-]* libgcc_s.* libstdc++.* libc++.* "
    "libc++abi.* libgnat[.-]* libgnarl[.-]* libgfortran.* libstd-*.so libjemalloc.* libtcmalloc* "
    "libmimalloc* libmassline.*";

static const char wrapper_names[] =
    "malloc calloc realloc reallocarray memalign posix_memalign aligned_alloc valloc pvalloc "
    "operator?new operator?new[[]] strdup strndup __strdup __strndup wcsdup asprintf vasprintf "
    "xmalloc xcalloc xrealloc xreallocarray xnmalloc xzalloc x2realloc x2nrealloc xstrdup xstrndup "
    "xmemdup xasprintf xvasprintf g_malloc* g_realloc* g_try_malloc* g_try_realloc* g_strdup* "
    "g_strndup g_memdup* g_slice_alloc* qMalloc qRealloc QArrayData::allocate "
    "zmalloc zcalloc zrealloc zstrdup zmalloc_* zcalloc_* zrealloc_* ztrymalloc* ztrycalloc* "
    "ztryrealloc* valkey_malloc valkey_calloc valkey_realloc ngx_alloc ngx_calloc ngx_memalign "
    "av_malloc* av_calloc av_realloc* av_strdup CRYPTO_malloc CRYPTO_zalloc CRYPTO_realloc "
    "CRYPTO_strdup uv__malloc uv__calloc uv__realloc moz_xmalloc moz_xcalloc moz_xrealloc "
    "pg_malloc* pg_realloc pg_strdup";

/* Massif files name no module where they name a source file, so glibc is also listed by name. */
static const char runtime_names[] =
    "std::* Eigen::* __gnu_cxx::* __cxxabiv1::* __cxa_* _ZNSt* _ZNKSt* _ZSt* _ZN9__gnu_cxx* "
    "_Zn[wa]m* "
    "__rust_* __rdl_* __rg_* __gnat_* system__* ada__* system.* ada.* gnat.* _start (below?main) "
    "__libc_* start_thread "
    "clone clone3 __clone* _IO_* _dl_* __GI_* __fopen_internal __vfprintf_internal fopen getdelim "
    "getline printf puts allocate_dtv allocate_stack pthread_create call_init";

static const char zig_names[] =
    "mem.Allocator.* heap.*Allocator* heap.rawC* array_list.* multi_array_list.* hash_map.* "
    "array_hash_map.* fmt.allocPrint* Io.Writer.* start.callMain* start.posixCallMain*";

static const char rust_names[] = "alloc::* core::* std::* hashbrown::* __rustc::*";

static const char library_files[] =
    "*/include/c++/* */adainclude/* /rustc/* */rustlib/src/* /usr/src/rustc-* */hashbrown*/src/* "
    "*/lib/std/*.zig */zig/std/*.zig */Eigen/src/*";

/* All that a Massif file keeps of a path. */
static const char library_file_names[] =
    "stl_*.h allocator.h new_allocator.h hashtable.h alloc_traits.h allocated_ptr.h basic_string.* "
    "vector.tcc deque.tcc "
    "hashtable_policy.h unordered_map.h unordered_set.h unique_ptr.h shared_ptr.h "
    "shared_ptr_base.h std_function.h std_thread.h [asg]-*.ad[bs] Allocator.zig heap.zig "
    "arena_allocator.zig array_list.zig multi_array_list.zig hash_map.zig array_hash_map.zig "
    "fmt.zig mem.zig Writer.zig start.zig";

static bool matches_any(const char *patterns, const char *text)
{
    for (const char *at = patterns; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (*at == *text || *at == '*' || *at == '[') {
            char *pattern = xstrndup(at, length);
            bool is_match = fnmatch(pattern, text, 0) == 0;
            free(pattern);
            if (is_match)
                return true;
        }
        at += length;
    }
    return false;
}

/* C++ programs have namespaces called core and alloc too, but their names end in parameters. */
static bool may_be_rust(const struct function *function)
{
    return function->file ? fnmatch("*.rs", function->file, 0) == 0 : !strchr(function->name, '(');
}

/* In "<Type as Trait>::method", either half may be the user's. */
static bool is_rust_library(const char *name, const char *short_text)
{
    const char *trait = *name == '<' ? strstr(name, " as ") : NULL;
    if (!trait)
        return matches_any(rust_names, short_text);
    const char *type = name + strspn(name, "<&*");
    bool generic_or_primitive = !memchr(type, ':', (size_t)(trait - type));
    return matches_any(rust_names, trait + strlen(" as ")) &&
           (generic_or_primitive || matches_any(rust_names, type));
}

bool is_library_function(const struct function *function, const char *short_text)
{
    if (function->kind != FRAME_CODE || function->is_python)
        return function->kind == FRAME_NOTE && is_mapping_note(function->name);
    if (function->module && matches_any(library_modules, lbasename(function->module)))
        return true;
    if (may_be_rust(function) && (*function->name == '<' || matches_any(rust_names, short_text)))
        return is_rust_library(function->name, short_text);
    return matches_any(wrapper_names, short_text) || matches_any(runtime_names, short_text) ||
           matches_any(zig_names, short_text);
}

bool is_library_location(const struct location *location, bool inlined)
{
    const char *name = location->function;
    if (!name || !location->file)
        return false;
    /* Where inlining is not described, the user's function has the library's lines. */
    if (!inlined && (strchr(name, '(') || strcmp(name, "main") == 0))
        return false;
    return matches_any(strchr(location->file, '/') ? library_files : library_file_names,
                       location->file);
}

static bool matches(const char *pattern, const char *text)
{
    return text && *pattern && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_installed(const char *path)
{
    return matches("*/lib?(64)/python3@(.|[0-9])*", path) ||
           matches("*/@(site|dist)-packages/*", path) || matches("<frozen *", path);
}

/* The folder of shared libraries that holds the standard library, or NULL. The caller frees it. */
static char *find_library_folder(const struct function_index *index)
{
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        const char *path = function->is_python ? function->file : function->module;
        if (matches("*/lib?(64)/python3.+([0-9])/@(lib-dynload|encodings)/*", path))
            return xstrndup(path, (size_t)(strstr(path, "/python3.") + 1 - path));
    }
    return NULL;
}

static bool is_shipped_library(const char *module, const char *folder)
{
    return matches("?(/usr)/lib?(64)/*.so*", module) ||
           (module && folder && strcmp(folder, "/usr/local/lib/") != 0 &&
            strncmp(module, folder, strlen(folder)) == 0 && matches("*.so*", module));
}

/* Glue is compiled into the user's own module; or is a trampoline, made for -X perf. */
static bool is_glue(const struct function *function)
{
    return matches("*/include/@(python3*|pybind11|nanobind|boost/python)/*", function->file) ||
           matches("?(+([a-z]) )@(pybind11|nanobind|boost::python)::*", function->name) ||
           matches("__Pyx_*", function->name) ||
           (!function->module && matches("py::*", function->name));
}

void flag_python_library(const struct profile *profile, const struct function_index *index,
                         bool *flags)
{
    if (!profile_has_python_frames(profile))
        return;
    char *folder = find_library_folder(index);
    const char *module = NULL;
    bool is_library = false;
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (function->module != module) {
            module = function->module;
            is_library = is_installed(module) || is_shipped_library(module, folder);
        }
        if (function->is_python)
            flags[i] |= is_installed(function->file);
        else if (function->kind == FRAME_CODE)
            flags[i] |= is_library || function->is_python_interpreter || is_glue(function);
    }
    free(folder);
}

static const struct run_time run_times[] = {
    {"node", "--perf-basic-prof --interpreted-frames-native-stack", "*/@(node|nodejs|libnode.so*)",
     "*/@(node|nodejs|libnode.so*|libuv.so*)", "@(Builtin|BytecodeHandler|Stub|Handler|RegExp):*",
     "@(node:*|*/node_modules/*|/usr/share/nodejs/*)", "Builtin?(s)[:_]InterpreterEntryTrampoline*",
     "add --interpreted-frames-native-stack", true},
    {"the JVM", "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
     "*/libjvm.so", "*/lib@(jvm|java|jli|nio|zip|jimage).so",
     "@(@(java|javax|jdk|sun).*|StubRoutines*|*Blob|*[_ ]stub|I2C/C2I*)", "", "Interpreter",
     "add -Xcomp, which compiles all methods", false},
    {".NET", "DOTNET_PerfMapEnabled=1 in its environment", "*/libcoreclr.so",
     "*/lib@(coreclr|clrjit|System.*).so", "@(* \\[System.*|stub<*)", "", "", "", false},
};

const struct run_time *find_run_time(const struct profile *profile)
{
    for (size_t i = 0; i < profile->modules.count; i++)
        for (size_t kind = 0; kind < sizeof run_times / sizeof *run_times; kind++)
            if (matches(run_times[kind].core, profile->modules.items[i].path))
                return &run_times[kind];
    return NULL;
}

bool is_run_time_core(const struct run_time *run_time, const char *module)
{
    return matches(run_time->core, module);
}

bool is_run_time_interpreter(const struct run_time *run_time, const struct function *function)
{
    return matches(run_time->interpreter, function->name);
}

static bool is_named_generated(const struct function *function)
{
    return function->kind == FRAME_CODE && !function->module && !function->nameless &&
           !function->is_python;
}

void flag_run_time_library(const struct profile *profile, const struct function_index *index,
                           bool *flags)
{
    const struct run_time *run_time = profile->massif_source ? NULL : find_run_time(profile);
    bool has_names = false, has_interpreted = false;
    for (size_t i = 0; run_time && i < index->functions.count; i++) {
        has_names |= is_named_generated(&index->functions.items[i]);
        has_interpreted |= is_run_time_interpreter(run_time, &index->functions.items[i]);
    }
    for (size_t i = 0; has_names && i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (is_run_time_interpreter(run_time, function))
            continue;
        if (function->nameless && !function->module) /* It might be a copy of the interpreter. */
            flags[i] |= run_time->copies_itself && !has_interpreted;
        flags[i] |= is_named_generated(function)
                        ? matches(run_time->library_names, function->name) ||
                              matches(run_time->library_files, function->file)
                        : matches(run_time->modules, function->module);
    }
}
