"""Fresh copies of the project, for the tests that build it as a user would."""
import os
import tempfile

import harness

# What the make that started the tests would otherwise hand down.
OUTSIDE_MAKE = dict.fromkeys(["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CC", "CFLAGS", "PREFIX"])


def make(folder, *words, env=None, **options):
    return harness.run(["make", f"-j{len(os.sched_getaffinity(0))}", *words], cwd=folder,
                       env={**OUTSIDE_MAKE, **(env or {})}, timeout=900, **options)


def clone(destination):
    """A git clone of the source as it stands, changes that are not yet committed included."""
    with tempfile.TemporaryDirectory() as scratch:
        make(harness.ROOT, "dist", f"BUILD={scratch}", f"ARCHIVE={scratch}/source.tar.gz")
        harness.run(["sh", "-ec", """
            mkdir origin && cd origin && tar -xzf ../source.tar.gz --strip-components=1
            git init -q && git add --all --force
            git -c user.name=test -c user.email=test@localhost commit -qm source
            git clone -q . "$0"
            """, destination], cwd=scratch, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return destination
