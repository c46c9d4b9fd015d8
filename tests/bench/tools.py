"""How each profiler is put in front of a command."""
import dataclasses
import json
from pathlib import Path

from measure import Stopped

SAMPLE_BYTES_LOG2 = 19  # What --sample=yes means.

OURS = {"massline": [], "sampled": ["--sample=yes"]}
# The same from another build, and the tool that each is compared with.
EARLIER = {"earlier": "massline", "earlier-sampled": "sampled"}
# An allocator's own sampler, and that allocator unprofiled.
SAMPLERS = {"jemalloc-sampler": "jemalloc", "tcmalloc-sampler": "tcmalloc"}
GROUPS = {"samplers": list(SAMPLERS)}
ALL = [*OURS, *EARLIER, "heaptrack", "massif", *SAMPLERS]


def baseline(tool):
    return SAMPLERS.get(tool, "native")


def is_massline(tool):
    return tool in OURS or tool in EARLIER


@dataclasses.dataclass
class Tools:
    build: Path
    massline_options: list
    earlier_build: Path = None

    def build_of(self, tool):
        return self.earlier_build if tool in EARLIER else self.build

    def massline(self, tool):
        return self.build_of(tool) / "bin" / "massline"

    def options(self, tool, folder):
        return [f"--massif-out-file={folder}/out", f"--json-out-file={folder}/out.json",
                *OURS[EARLIER.get(tool, tool)], *self.massline_options]

    def prefix(self, tool, folder):
        """The words before the command. All that the tool writes goes to the folder."""
        if is_massline(tool):
            return [self.massline(tool), "run", *self.options(tool, folder)]
        jemalloc, tcmalloc = (["env", f"LD_PRELOAD={self.build}/bench/stopwatch.so:{library}"]
                              for library in ("libjemalloc.so.2", "libtcmalloc.so.4"))
        return {
            "native": [],
            "heaptrack": ["heaptrack", "-o", folder / "out"],
            "massif": ["valgrind", "--tool=massif", "--time-unit=B",
                       f"--massif-out-file={folder}/out"],
            "jemalloc": jemalloc,
            "jemalloc-sampler": [*jemalloc, "MALLOC_CONF=abort_conf:true,prof:true,prof_final:true,"
                                 f"lg_prof_sample:{SAMPLE_BYTES_LOG2},prof_prefix:{folder}/out"],
            "tcmalloc": tcmalloc,
            # It keeps its samples for the program to ask for, and writes no file.
            "tcmalloc-sampler": [*tcmalloc, f"TCMALLOC_SAMPLE_PARAMETER={1 << SAMPLE_BYTES_LOG2}"],
        }[tool]


def whole_profile(folder):
    """Speed counts only if the profile is whole."""
    path = folder / "out.json"
    profile = json.loads(path.read_bytes()) if path.exists() else {}
    if not profile.get("complete"):
        raise Stopped("left no complete profile")
    return profile
