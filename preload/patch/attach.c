/* The steps that `massline attach` has a thread take; see include/attachment.h. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "attachment.h"
#include "common/system_call.h"
#include "preload/count/thread_state.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/os/seccomp.h"
#include "preload/patch/patches.h"
#include "preload/process/feature.h"
#include "preload/process/fork.h"
#include "preload/process/start.h"
#include "preload/store/file.h"
#include "preload/store/owner.h"
#include "preload/unwind/libunwind.h"
#include "preload/unwind/processor.h"

/* A detach undoes whatever any part of the library has done by putting all its variables back from
 * a copy. These few are among them. */
static struct address_range variables;
static uintptr_t zeroed_start; /* From here on, no file lies behind them. */
static char *copy;
static bool *is_copied; /* By page; the others were zeros. */
static bool is_saved;   /* Set last, since a fork may copy memory at any instant. */

static void find_variables(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)own_code.start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(own_code.start + header->e_phoff);
    uintptr_t sealed_end = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        uintptr_t start = own_code.start + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            sealed_end = (start + segment->p_memsz) & -page_size;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        variables = (struct address_range){variables.start ? variables.start : start & -page_size,
                                           round_up(start + segment->p_memsz, page_size)};
        zeroed_start = start + segment->p_filesz;
    }
    variables.start = sealed_end > variables.start ? sealed_end : variables.start;
}

static bool globals_are_saved(void)
{
    return is_saved;
}

/* False when memory has run out. */
static bool globals_save(void)
{
    find_variables();
    size_t size = variables.end - variables.start;
    long start = system_call(SYS_mmap, 0, size + size / page_size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (start < 0)
        return false;
    copy = (char *)start;
    is_copied = (bool *)(copy + size);
    for (size_t at = 0; at < size; at += page_size) {
        const char *page = (const char *)variables.start + at;
        if ((is_copied[at / page_size] = (uintptr_t)page < zeroed_start || page[0] ||
                                         memcmp(page, page + 1, page_size - 1) != 0))
            memcpy(copy + at, page, page_size);
    }
    keep_order();
    is_saved = true;
    return true;
}

/* The calls go straight to the kernel, since the usual way keeps a count among the variables. */
/* No other thread may be inside the library. */
static void globals_restore(void)
{
    for (size_t at = 0, end, size = variables.end - variables.start; at < size; at = end) {
        char *page = (char *)variables.start + at;
        for (end = at + page_size;
             end < size && !is_copied[at / page_size] && !is_copied[end / page_size];)
            end += page_size;
        if (is_copied[at / page_size])
            memcpy(page, copy + at, page_size);
        else if (system_call_unchecked(SYS_madvise, (long)page, (long)(end - at), MADV_DONTNEED, 0,
                                       0, 0) != 0)
            memset(page, 0, end - at);
    }
    is_saved = true;
}

/* Gives the copy's memory back. */
static void globals_discard(void)
{
    size_t size = variables.end - variables.start;
    if (is_saved)
        system_call(SYS_munmap, copy, size + size / page_size);
    is_saved = false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the C++ ABI's. */
extern INTERNAL void *__dso_handle;
void __cxa_finalize(void *library);
/* NOLINTEND(bugprone-reserved-identifier) */

EXPORT struct attachment massline_attachment;
void massline_attachment_step(enum attachment_step step);

static struct attachment *const attachment = &massline_attachment;

static void close_sockets(void)
{
    bool has_sockets = attachment->has_sockets;
    attachment->has_sockets = false;
    for (int i = 0; has_sockets && i < 2; i++)
        system_call(SYS_close, attachment->sockets[i]);
}

static const struct feature *const *next_to_detach;

/* Each feature's call encloses those of the rest, and the innermost resets the variables. */
static void detach_features(void)
{
    while (*next_to_detach && !(*next_to_detach)->detach)
        next_to_detach++;
    if (*next_to_detach)
        (*next_to_detach++)->detach(detach_features);
    else
        globals_restore();
}

static void release(void)
{
    close_sockets();
    if (!sandbox_allows(SYS_munmap, (const long[6]){0, 1}) ||
        !sandbox_allows(SYS_madvise, (const long[6]){0, 1, MADV_DONTNEED}))
        return;
    sandbox_forget();
    memory_unmap_all();
    next_to_detach = features;
    detach_features();
}

/* A child is not followed, and no command will come to clean up after it. Other threads run during
 * the steps, and so may fork with one half done; there are then no jumps yet. */
static void after_fork_in_child(void)
{
    if (!attachment->is_in_use || (attachment->outcome > 0 && !patches_write(false)) ||
        thread_state_hook_under_way())
        return;
    this_thread = thread_state_stand_in();
    release();
}

/* A debugger opens each name in the loader's list. It would take this one for a descriptor of its
 * own, and might wait for ever on a pipe. The old text stays, as another thread may be reading it.
 */
static void rename_library(void)
{
    char *name = strdup(attachment->library_path);
    if (name)
        ((struct link_map *)module_of_massline())->l_name = name;
}

/* What cannot be undone is done once, and is part of the state that a detach goes back to. */
static bool initialize(void)
{
    if (globals_are_saved())
        return true;
    rename_library();
    kernel_start();
    loader_start();
    readable_stop_caching();
    libunwind_load();
    fork_prepare();
    pthread_atfork(NULL, NULL, after_fork_in_child);
    return globals_save();
}

/* The handlers for fork go now, so that no thread enters one while the code is being unmapped. */
static void prepare_unload(void)
{
    __cxa_finalize(&__dso_handle);
    if (attachment->is_in_use)
        release();
    globals_discard();
    void *unwinder = libunwind_is_loaded() ? dlopen(LIBUNWIND_NAME, RTLD_NOW | RTLD_NOLOAD) : NULL;
    for (int references = 0; unwinder && references < 2; references++)
        dlclose(unwinder);
}

static int receive_file(void)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    long count =
        system_call(SYS_recvmsg, attachment->sockets[0], &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    close_sockets();
    if (count < 0 || !CMSG_FIRSTHDR(&message))
        return count < 0 ? (int)-count : EMFILE;
    int descriptor;
    memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof descriptor);
    file_give(descriptor);
    return 0;
}

static int start(void)
{
    int cause = attachment->has_sockets ? receive_file() : 0;
    if (cause)
        return cause;
    attachment->state_offset = (intptr_t)&this_thread - (intptr_t)__builtin_thread_pointer();
    attachment->busy_offset = offsetof(struct thread_state, busy);
    attachment->stand_in_state = (uintptr_t)thread_state_stand_in();
    return patches_lay(&attachment->patches, &attachment->laid) ? start_attached(attachment)
                                                                : EACCES;
}

EXPORT void massline_attachment_step(enum attachment_step step)
{
    int saved_errno = errno;
    if (step == STEP_INITIALIZE) {
        attachment->is_in_use = initialize();
    } else if (step == STEP_OPEN_SOCKETS) {
        attachment->has_sockets = system_call(SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0,
                                              attachment->sockets) == 0;
    } else if (step == STEP_START) {
        int cause = start();
        attachment->outcome = cause ? -cause : 1;
    } else if (step == STEP_PREPARE_UNLOAD) {
        prepare_unload();
    } else {
        release();
    }
    errno = saved_errno;
}
