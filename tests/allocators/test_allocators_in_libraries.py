"""An allocator inside a shared library is profiled like one inside the executable."""
import functools
import sys
from pathlib import Path

import pytest

import harness
from harness import attaching, leak_tools
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder


def jemalloc_inside(prefix, *flags):
    """Its symbols are hidden, and stay only in the full table."""
    archive = harness.run(["gcc", "-print-file-name=libjemalloc_pic.a"]).stdout.strip()
    names = ("malloc calloc realloc free memalign aligned_alloc posix_memalign valloc mallocx "
             "rallocx xallocx dallocx sdallocx mallctl").split()
    harness.run(["objcopy", *(f"--redefine-sym={name}={prefix}{name}" for name in names if prefix),
                 archive, "jemalloc.a"])
    harness.run(["gcc", "-g", "-O1", "-shared", "-fPIC", harness.source("allocator_library.c"),
                 f"-DALLOCATOR={prefix}mallocx", f"-DRELEASER={prefix}dallocx", "jemalloc.a", "-lm",
                 "-Wl,--exclude-libs,ALL", *flags, "-o", "libinside.so"])
    return Path("libinside.so").resolve()


def beside(library, allocator, releaser):
    return harness.compile_program("allocator_library.c", "-shared", "-fPIC", library,
                                   f"-DALLOCATOR={allocator}", f"-DRELEASER={releaser}")


LIBRARIES = {"hidden": functools.partial(jemalloc_inside, ""),
             "prefixed": functools.partial(jemalloc_inside, "je_arrow_"),
             "mimalloc": functools.partial(beside, "-lmimalloc", "mi_malloc", "mi_free"),
             "tcmalloc": functools.partial(beside, "-ltcmalloc_minimal", "tc_malloc", "tc_free")}

# Debian's jemalloc wants more static TLS than the loader keeps for a library that comes late.
ROOM = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=32768"}


def profile_with(library, *options, times=1, flags=(), **more):
    command = [harness.compile_program("library_user.c", *flags), library, times]
    return harness.profile(command, *options, env=ROOM, **more).json


def assert_exact(profile):
    assert profile["complete"] and warnings(profile) == {}
    assert [figure(profile, name) for name in ("make_tiny", "make_large", "lose_some")] \
        == [16000, 64 * MIB, 4800]
    assert figure(profile, "in_constructor", "allocated_bytes") % 5000 == 0
    assert figure(profile, "in_constructor", "frees") > 0


@pytest.mark.parametrize("kind", LIBRARIES)
def test_one_that_is_loaded_later(kind):
    assert_exact(profile_with(LIBRARIES[kind]()))


def test_one_that_comes_with_the_program():
    library = LIBRARIES["prefixed"]()
    assert_exact(profile_with(library, flags=["-Wl,--no-as-needed", library], preload=True))


def test_one_that_is_loaded_again():
    profile = profile_with(LIBRARIES["mimalloc"](), times=3)
    assert_exact(profile)
    assert figure(profile, "in_constructor", "allocations") == 3


def test_one_that_cannot_be_patched_in_time_is_owned_up_to():
    library = jemalloc_inside("je_", "-nostartfiles", "-Wl,--defsym=__dso_handle=0")
    profile = profile_with(library)
    assert not profile["complete"] and "libinside.so" in str(profile["warnings"])


def test_the_other_modes():
    library = LIBRARIES["prefixed"]()
    sampled = profile_with(library, "--sample=yes")
    assert figure(sampled, "make_large") == 64 * MIB
    assert sampled["summary"]["peak_bytes"] == pytest.approx(64 * MIB, rel=0.1)
    [(lost, _)] = leak_tools.totals(profile_with(library, "--leak-check=yes"), "definite")
    assert 4000 < lost <= 4800


def test_a_pointer_to_malloc_that_is_set_to_a_wrapper():
    """As Python's decimal module does with libmpdec's."""
    Path("wrapper.c").write_text("#include <stdlib.h>\n"
                                 "void *counted(size_t size) { return malloc(size); }")
    Path("user.c").write_text("""#include <stdlib.h>
        void *counted(size_t), *(*allocate)(size_t) = malloc;
        void use_allocator(void) { allocate = counted; allocate(900); }""")
    harness.run(["sh", "-ec", "gcc -shared -fPIC wrapper.c -o wrapper.so; "
                 "gcc -shared -fPIC user.c ./wrapper.so -o user.so"])
    profile = profile_with("./user.so")
    assert warnings(profile) == {} and figure(profile, "use_allocator") == 900


def test_attach_names_one_that_is_loaded_after_it_began():
    script = ("import ctypes, os, sys; print(os.getpid(), flush=True)\n"
              "while sys.stdin.read(1):\n"
              f"    ctypes.CDLL('{LIBRARIES['prefixed']()}').use_allocator(); print(flush=True)")
    with attaching.unprofiled([sys.executable, "-c", script], ROOM) as process:
        with attaching.attached(process.target) as command:
            attaching.do_a_round(process)
        attaching.finish(process)
    assert not command.json["complete"] and warnings(command.json) == {"allocator_bypassed": 1}
    assert "'libinside.so' was loaded after" in command.json["warnings"][0]["message"]


def test_attaching_and_leaving():
    script = (f"import ctypes, os, sys; library = ctypes.CDLL('{LIBRARIES['prefixed']()}')\n"
              "print(os.getpid(), flush=True)\n"
              "while sys.stdin.read(1): library.use_allocator(); print(flush=True)")
    with attaching.unprofiled([sys.executable, "-c", script], ROOM) as process:
        with attaching.attached(process.target) as command:
            attaching.do_a_round(process)
        attaching.do_a_round(process)
        attaching.finish(process)
    assert [figure(command.json, name) for name in ("make_tiny", "make_large")] == [16000, 64 * MIB]
