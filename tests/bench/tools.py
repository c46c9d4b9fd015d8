"""How each profiler is put in front of a command."""
import dataclasses
import json
from pathlib import Path

from measure import Stopped

SAMPLE_BYTES_LOG2 = 19  # What --sample=yes means.

OURS = {"massline": [], "sampled": ["--sample=yes"]}
# An allocator's own sampler, and that allocator unprofiled.
SAMPLERS = {"jemalloc-sampler": "jemalloc", "tcmalloc-sampler": "tcmalloc"}
GROUPS = {"samplers": [name for sampler, plain in SAMPLERS.items() for name in (plain, sampler)]}
ALL = [*OURS, "heaptrack", "massif", *GROUPS["samplers"]]


@dataclasses.dataclass
class Tools:
    build: Path
    massline_options: list

    @property
    def massline(self):
        return self.build / "bin" / "massline"

    def options(self, tool, folder):
        return [f"--massif-out-file={folder}/out", f"--json-out-file={folder}/out.json",
                *OURS[tool], *self.massline_options]

    def prefix(self, tool, folder):
        """The words before the command. All that the tool writes goes to the folder."""
        if tool in OURS:
            return [self.massline, "run", *self.options(tool, folder)]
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
