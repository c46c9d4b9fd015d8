#include "analyzer/analysis/run_times.h"

#include <fnmatch.h>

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

static bool matches(const char *pattern, const char *text)
{
    return text && *pattern && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

const struct run_time *find_run_time(const struct profile *profile)
{
    for (size_t i = 0; i < profile->modules.count; i++)
        for (size_t kind = 0; kind < sizeof run_times / sizeof *run_times; kind++)
            if (matches(run_times[kind].core, profile->modules.items[i].path))
                return &run_times[kind];
    return NULL;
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
