#include "common/elf_inspect.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/system_call.h"

#if defined(__x86_64__)
enum { OWN_MACHINE = EM_X86_64 };
#else
enum { OWN_MACHINE = EM_AARCH64 };
#endif

enum { MAX_INTERPRETERS = 4, SHEBANG_SIZE = 256 };

/* Returns NULL unless the whole range lies in the file. */
static const void *image_at(const struct elf_image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

bool elf_image_open(struct elf_image *image, const char *path, struct stat *status)
{
    long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    *status = (struct stat){0};
    long mapped = system_call(SYS_fstat, file, status) == 0 && S_ISREG(status->st_mode)
                      ? system_call(SYS_mmap, 0, status->st_size, PROT_READ, MAP_PRIVATE, file)
                      : -1;
    system_call(SYS_close, file);
    *image = (struct elf_image){.bytes = (const char *)mapped, .size = (uint64_t)status->st_size};
    return mapped >= 0;
}

void elf_image_close(const struct elf_image *image)
{
    system_call(SYS_munmap, image->bytes, image->size);
}

const char *elf_image_section(const struct elf_image *image, const char *name, uint64_t *size)
{
    const Elf64_Ehdr *header = image_at(image, 0, sizeof *header);
    const Elf64_Shdr *sections =
        header && header->e_shoff % 8 == 0 && header->e_shstrndx < header->e_shnum
            ? image_at(image, header->e_shoff, header->e_shnum * sizeof *sections)
            : NULL;
    for (unsigned i = 0; sections && i < header->e_shnum; i++) {
        const char *found = image_at(
            image, sections[header->e_shstrndx].sh_offset + sections[i].sh_name, strlen(name) + 1);
        if (found && memcmp(found, name, strlen(name) + 1) == 0) {
            *size = sections[i].sh_size;
            return image_at(image, sections[i].sh_offset, *size);
        }
    }
    return NULL;
}

static const Elf64_Phdr *find_segment(const struct elf_image *image, uint32_t type)
{
    for (unsigned i = 0; i < image->segment_count; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

static uint64_t dynamic_value(const struct elf_image *image, int64_t tag)
{
    const Elf64_Phdr *segment = find_segment(image, PT_DYNAMIC);
    const Elf64_Dyn *entries = segment && segment->p_offset % 8 == 0
                                   ? image_at(image, segment->p_offset, segment->p_filesz)
                                   : NULL;
    for (size_t i = 0; entries && i < segment->p_filesz / sizeof *entries; i++)
        if (entries[i].d_tag == tag)
            return entries[i].d_un.d_val;
    return 0;
}

static bool names_a_sanitizer(const struct elf_image *image)
{
    static const char *const marks[] = {"__asan_init", "__tsan_init",   "__msan_init",
                                        "__lsan_init", "__hwasan_init", "liblsan.so"};
    uint64_t address = dynamic_value(image, DT_STRTAB), size = dynamic_value(image, DT_STRSZ);
    const char *names = NULL;
    for (unsigned i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            names = image_at(image, address - segment->p_vaddr + segment->p_offset, size);
    }
    if (!names || !memmem(names, size, "san", 3))
        return false;
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (memmem(names, size, marks[i], strlen(marks[i])))
            return true;
    return false;
}

static bool needs_musl(const struct elf_image *image)
{
    const Elf64_Phdr *segment = find_segment(image, PT_INTERP);
    const char *loader = segment ? image_at(image, segment->p_offset, segment->p_filesz) : NULL;
    return loader && memmem(loader, segment->p_filesz, "ld-musl", strlen("ld-musl"));
}

/* The kernel then has the loader be as wary as with set-user-ID. Root gains nothing from them. */
static bool gains_capabilities(const char *path)
{
    struct vfs_ns_cap_data granted = {0};
    struct statfs disk = {0};
    return system_call(SYS_getuid) != 0 &&
           system_call(SYS_getxattr, path, "security.capability", &granted, sizeof granted) > 0 &&
           (granted.magic_etc & VFS_CAP_FLAGS_EFFECTIVE || granted.data[0].permitted ||
            granted.data[1].permitted) &&
           system_call(SYS_statfs, path, &disk) == 0 && !(disk.f_flags & ST_NOSUID);
}

static enum program_obstacle inspect_elf(struct elf_image *image, const struct stat *status,
                                         bool is_capable)
{
    const Elf64_Ehdr *header = image_at(image, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return PROGRAM_FINE;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OWN_MACHINE)
        return PROGRAM_FOREIGN;
    if ((status->st_mode & S_ISUID && status->st_uid != system_call(SYS_getuid)) ||
        (status->st_mode & S_ISGID && status->st_gid != system_call(SYS_getgid)))
        return PROGRAM_SET_ID;
    if (is_capable)
        return PROGRAM_CAPABLE;
    image->segments = image_at(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    if (!image->segments || header->e_phoff % 8 != 0)
        return PROGRAM_FINE;
    image->segment_count = header->e_phnum;
    /* The loader itself has no interpreter, but it has a name. */
    if (!find_segment(image, PT_INTERP) && !dynamic_value(image, DT_SONAME))
        return PROGRAM_STATIC;
    if (needs_musl(image))
        return PROGRAM_FOREIGN;
    return names_a_sanitizer(image) ? PROGRAM_SANITIZED : PROGRAM_FINE;
}

/* Leaves `interpreter` empty unless the file is a script. */
static enum program_obstacle inspect_file(const char *path, char interpreter[SHEBANG_SIZE])
{
    struct elf_image image;
    struct stat status;
    bool is_open = elf_image_open(&image, path, &status),
         is_capable = is_open && gains_capabilities(path);
    interpreter[0] = '\0'; /* It may be `path` as well. */
    if (!is_open)
        return PROGRAM_FINE;
    if (image.size > 2 && memcmp(image.bytes, "#!", 2) == 0) {
        size_t at = 2, length = 0;
        while (at < image.size && (image.bytes[at] == ' ' || image.bytes[at] == '\t'))
            at++;
        while (at < image.size && length < SHEBANG_SIZE - 1 && !strchr(" \t\n", image.bytes[at]))
            interpreter[length++] = image.bytes[at++];
        interpreter[length] = '\0';
    }
    enum program_obstacle obstacle = inspect_elf(&image, &status, is_capable);
    elf_image_close(&image);
    return obstacle;
}

enum program_obstacle program_inspect(const char *path)
{
    char interpreter[SHEBANG_SIZE];
    enum program_obstacle obstacle = inspect_file(path, interpreter);
    for (int i = 0; i < MAX_INTERPRETERS && interpreter[0]; i++)
        obstacle = inspect_file(interpreter, interpreter);
    return obstacle;
}

static int check_runnable(const char *path)
{
    struct stat status = {0};
    long result = system_call(SYS_newfstatat, AT_FDCWD, path, &status);
    if (result == 0 && S_ISDIR(status.st_mode))
        return EISDIR;
    return (int)-(result < 0 ? result : system_call(SYS_faccessat, AT_FDCWD, path, X_OK));
}

int program_find(const char *name, const char *search_path, char path[PATH_MAX])
{
    size_t name_size = strlen(name) + 1;
    if (name_size > PATH_MAX)
        return ENAMETOOLONG;
    if (strchr(name, '/') || !name[0])
        return check_runnable(memcpy(path, name, name_size));
    int cause = ENOENT;
    for (const char *folder = search_path ? search_path : "/bin:/usr/bin";; folder++) {
        size_t length = strcspn(folder, ":");
        if (length + 2 + name_size <= PATH_MAX) {
            char *end = length ? mempcpy(path, folder, length) : stpcpy(path, ".");
            memcpy(stpcpy(end, "/"), name, name_size);
            int result = check_runnable(path);
            if (result == 0)
                return 0;
            if (result == EACCES)
                cause = EACCES;
        }
        folder += length;
        if (!*folder)
            return cause;
    }
}
