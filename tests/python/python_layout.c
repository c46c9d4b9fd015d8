/* Compiled against one version's own headers, it checks that version's row of the table. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <opcode.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 13
#include <internal/pycore_runtime.h>
#endif

#include "preload/python/layouts.h"

static int wrong;

static void check(const char *field, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", field, theirs, ours);
    wrong += ours != theirs;
}

#define IS(field, value) check(#field, (size_t)(field), (size_t)(value))

static void check_objects(const struct python_layout *row)
{
    IS(PYTHON_TYPE + row->longer_header, offsetof(PyObject, ob_type));
    IS(PYTHON_LENGTH + row->longer_header, offsetof(PyVarObject, ob_size));
    IS(PYTHON_LENGTH + row->longer_header, offsetof(PyASCIIObject, length));
    IS(PYTHON_TYPE_SIZE + row->longer_header, offsetof(PyTypeObject, tp_basicsize));
    IS(PYTHON_TYPE_DEALLOC + row->longer_header, offsetof(PyTypeObject, tp_dealloc));
    IS(PYTHON_BYTES + row->longer_header, offsetof(PyBytesObject, ob_sval));
    IS(PYTHON_TEXT_STATE + row->longer_header, offsetof(PyASCIIObject, state));
    IS(row->ascii_text, sizeof(PyASCIIObject));
    IS(row->wide_text, sizeof(PyCompactUnicodeObject));
    IS(row->wide_text, offsetof(PyUnicodeObject, data));
    PyASCIIObject text = {.state = {.kind = 1, .compact = 1, .ascii = 1}};
    unsigned state;
    memcpy(&state, &text.state, sizeof state);
    IS((1 | PYTHON_TEXT_IS_COMPACT | PYTHON_TEXT_IS_ASCII) << row->text_shift, state);
#ifdef Py_GIL_DISABLED
    IS(row->copy_index, offsetof(_PyInterpreterFrame, tlbc_index));
    IS(row->copies, offsetof(PyCodeObject, co_tlbc));
    IS(PYTHON_COPIES_ENTRIES, offsetof(_PyCodeArray, entries));
#endif
    IS(PYTHON_DOMAIN_RAW, PYMEM_DOMAIN_RAW);
    IS(PYTHON_DOMAIN_MEMORY, PYMEM_DOMAIN_MEM);
    IS(PYTHON_DOMAIN_OBJECTS, PYMEM_DOMAIN_OBJ);
    IS(sizeof(struct python_allocator), sizeof(PyMemAllocatorEx));
    IS(offsetof(struct python_allocator, realloc), offsetof(PyMemAllocatorEx, realloc));
    IS(row->at.file, offsetof(PyCodeObject, co_filename));
    IS(row->at.first_line, offsetof(PyCodeObject, co_firstlineno));
    IS(row->at.lines, offsetof(PyCodeObject, co_linetable));
}

#if PY_MINOR_VERSION == 10
static void check_frames(const struct python_layout *row)
{
    IS(row->runs, RUN_IS_ONE_FRAME);
    IS(row->call_has_frame, 0);
    IS(row->at.newest_frame, offsetof(PyThreadState, frame));
    IS(row->newest_call, offsetof(PyThreadState, cframe));
    IS(row->previous_call, offsetof(CFrame, previous));
    IS(row->at.previous, offsetof(PyFrameObject, f_back));
    IS(row->at.code, offsetof(PyFrameObject, f_code));
    IS(row->at.place, offsetof(PyFrameObject, f_lasti));
    IS(row->at.name, offsetof(PyCodeObject, co_name));
    IS(row->at.instructions, sizeof(PyCodeObject));
    IS(PYTHON_310_STACK_DEPTH, offsetof(PyFrameObject, f_stackdepth));
    IS(PYTHON_310_FRAME_STATE, offsetof(PyFrameObject, f_state));
    IS(PYTHON_310_BYTECODE, offsetof(PyCodeObject, co_code));
    IS(PYTHON_310_EXECUTING, FRAME_EXECUTING);
    IS(PYTHON_310_YIELD_FROM, YIELD_FROM);
}
#else
static void check_frames(const struct python_layout *row)
{
    IS(row->call_has_frame, PY_MINOR_VERSION <= 12);
#if PY_MINOR_VERSION <= 12
    IS(row->newest_call, offsetof(PyThreadState, cframe));
    IS(row->at.newest_frame, offsetof(_PyCFrame, current_frame));
    IS(row->previous_call, offsetof(_PyCFrame, previous));
    IS(row->at.code, offsetof(_PyInterpreterFrame, f_code));
    IS(row->at.place, offsetof(_PyInterpreterFrame, prev_instr));
#else
    IS(row->at.newest_frame, offsetof(PyThreadState, current_frame));
    IS(row->at.code, offsetof(_PyInterpreterFrame, f_executable));
    IS(row->at.place, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION == 11
    IS(row->runs, RUN_STARTS_AT_FLAG);
    IS(row->starts_run, offsetof(_PyInterpreterFrame, is_entry));
#elif PY_MINOR_VERSION <= 13
    IS(row->runs, RUN_STARTS_AT_ENTRY_FRAME);
    IS(PYTHON_OWNED_BY_ENTRY, FRAME_OWNED_BY_CSTACK);
#else
    IS(row->runs, RUN_STARTS_AT_ENTRY_FRAME);
    IS(PYTHON_OWNED_BY_ENTRY, FRAME_OWNED_BY_INTERPRETER);
    IS(PYTHON_REFERENCE_TAGS & Py_TAG_REFCNT, Py_TAG_REFCNT);
#endif
    IS(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    IS(row->at.previous, offsetof(_PyInterpreterFrame, previous));
    IS(row->at.owner, offsetof(_PyInterpreterFrame, owner));
    IS(row->at.name, offsetof(PyCodeObject, co_qualname));
    IS(row->at.instructions, offsetof(PyCodeObject, co_code_adaptive));
    IS(row->first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
}
#endif

static void check_published(const struct python_offsets *published)
{
#if PY_MINOR_VERSION >= 13
#define PUBLISHED(field, member)                                                                   \
    IS(published->field, offsetof(_PyRuntimeState, debug_offsets.member))
    PUBLISHED(newest_frame, thread_state.current_frame);
    PUBLISHED(previous, interpreter_frame.previous);
    PUBLISHED(code, interpreter_frame.executable);
    PUBLISHED(owner, interpreter_frame.owner);
    PUBLISHED(place, interpreter_frame.instr_ptr);
    PUBLISHED(file, code_object.filename);
    PUBLISHED(name, code_object.qualname);
    PUBLISHED(lines, code_object.linetable);
    PUBLISHED(first_line, code_object.firstlineno);
    PUBLISHED(instructions, code_object.co_code_adaptive);
#else
    IS(published->instructions, 0);
#endif
}

int main(void)
{
    const struct python_layout *row = python_layout_of(PY_MINOR_VERSION, sizeof(PyObject) > 16);
    if (!row)
        return 1;
    check_objects(row);
    check_frames(row);
    check_published(&row->published);
    return wrong != 0;
}
