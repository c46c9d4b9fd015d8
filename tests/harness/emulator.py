"""Builds programs for aarch64, and runs them under qemu-user with the library that
`make aarch64-library` cross-compiles."""
import tempfile
from pathlib import Path

import harness
from harness import recorded

BUILD = harness.BUILD / "aarch64"
LIBRARY = BUILD / "lib" / "libmassline.so"
SYSTEM_LIBRARIES = Path("/usr/aarch64-linux-gnu")
# Its usual path exists only inside the emulator, where `recover` cannot read its names.
LOADER = SYSTEM_LIBRARIES / "lib/ld-linux-aarch64.so.1"
LIBRARY_PATH = ":".join(map(str, [SYSTEM_LIBRARIES / "lib",
                                  BUILD / "root/usr/lib/aarch64-linux-gnu",
                                  BUILD / "root/lib/aarch64-linux-gnu"]))

# It signs return addresses, by an algorithm that is quick to emulate.
SIGNING_CPU = "max,pauth-impdef=on"


def command_line(command, env=None, cpu=SIGNING_CPU):
    settings = {"LD_LIBRARY_PATH": LIBRARY_PATH, **(env or {})}
    return ["qemu-aarch64", "-cpu", cpu, "-L", SYSTEM_LIBRARIES,
            *(word for pair in settings.items() for word in ("-E", "%s=%s" % pair)), *command]


def preload_environment(*options):
    return {**harness.preload_environment(*options), "LD_PRELOAD": LIBRARY}


def profile(command, *options, cpu=SIGNING_CPU):
    """The JSON profile of an emulated command, which the native `recover` finishes."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=Path.cwd()))
    env = preload_environment("--json-out-file=profile.json", *options)
    harness.run(command_line(command, env, cpu), cwd=folder)
    (recording,) = recorded.recordings(folder)
    harness.massline("recover", recording, cwd=folder)
    return harness.load_json(folder / "profile.json")
