// Usage: python_host LIBPYTHON SCRIPT...
// Starts and finalizes an interpreter for each script. With LINKED it is linked in, and otherwise
// it is loaded and unloaded each time.
#include <Python.h>
#include <dlfcn.h>

#ifdef LINKED
#define CALL(name) name
#else
#define CALL(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))
#endif

static const void *volatile kept;

__attribute__((noinline)) static void run_script(const char *path, const char *script)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        exit(2);
    CALL(Py_Initialize)();
    if (CALL(PyRun_SimpleFileExFlags)(fopen(script, "r"), script, 1, nullptr) != 0 ||
        CALL(Py_FinalizeEx)() != 0)
        exit(1);
    dlclose(library);
}

__attribute__((noinline)) static void after_python()
{
    kept = new char[4004];
}

int main(int count, char **words)
{
#ifdef LINKED
    kept = &PyCode_Type; // The program gets its own copy of that.
#endif
    for (int i = 2; i < count; i++)
        run_script(words[1], words[i]);
    after_python();
}
