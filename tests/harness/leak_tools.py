"""What massline, memcheck and LeakSanitizer each say is lost."""
import re

import harness

ALLOCATORS = [None, "jemalloc", "tcmalloc", "mimalloc"]


def inspect(command, *options, allocator=None, **more):
    options = [*options, f"--allocator={allocator}"] if allocator else options
    return harness.profile(command, "--leak-check=yes", *options, **more)


def totals(profile, *kinds):
    leaks = profile["summary"]["leaks"]
    assert leaks, profile["warnings"]
    return [(leaks[f"{kind}_bytes"], leaks[f"{kind}_blocks"])
            for kind in kinds or ("definite", "indirect", "possible")]


def memcheck(command, *options, **more):
    """Definite, indirect and possible, as totals() gives them."""
    log = harness.run(["valgrind", "--leak-check=full", "--undef-value-errors=no", *options,
                       *command], **more).stderr
    assert "HEAP SUMMARY" in log
    found = [re.search(rf"{word} lost: ([\d,]+) bytes in ([\d,]+)", log)
             for word in ("definitely", "indirectly", "possibly")]
    return [tuple(int(number.replace(",", "")) for number in match.groups()) if match else (0, 0)
            for match in found]


def leak_sanitizer(command, env=None, **more):
    """The bytes lost, directly or not. ASan's copy, as gcc 12's own crashes when preloaded."""
    library = harness.run(["gcc", "-print-file-name=libasan.so"]).stdout.strip()
    env = {**(env or {}), "LD_PRELOAD": library, "LSAN_OPTIONS": "exitcode=0:log_threads=1"}
    log = harness.run(command, env=env, **more).stderr
    assert "Processing thread" in log
    match = re.search(r"SUMMARY: AddressSanitizer: (\d+) byte", log)
    return int(match[1]) if match else 0


def generated_rules(command, *options, **more):
    """The frames of each rule that memcheck suggests for a leak."""
    log = harness.run(["valgrind", "--leak-check=full", "--undef-value-errors=no",
                       "--num-callers=100", "--gen-suppressions=all", *options, *command],
                      **more).stderr
    rules = re.findall(r"Memcheck:Leak\n +match-leak-kinds: .*\n((?: .*\n)+)}", log)
    return [[line.strip() for line in rule.splitlines()] for rule in rules]


def rules_text(rules):
    """A file of memcheck's, from lists of frames. Each rule's name is its number."""
    return "".join("{\n%d\nMemcheck:Leak\n%s\n}\n" % (number, "\n".join(frames))
                   for number, frames in enumerate(rules))
