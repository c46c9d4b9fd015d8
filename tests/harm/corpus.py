"""Debian's programs, of many languages and kinds, each with a job that it reads from stdin."""
import dataclasses
import json
import sys


@dataclasses.dataclass
class Job:
    command: list
    input: str
    status: int = 0
    files: dict = dataclasses.field(default_factory=dict)


def lines(pattern, count):
    return "".join(pattern.format(i=i, n=i * 7919 % 10007) + "\n" for i in range(count))


TEXT = lines("line {i} has the word w{n} and the number {n}", 6000)
RECORDS = json.dumps([{"id": i, "kind": i % 7, "tags": [str(i)] * 3} for i in range(2000)])
C_SOURCE = lines("int f{i}(int x) {{ return x > {n} ? x * {i} : x - 1; }}", 40)
TREE = {f"src/part{i}.txt": TEXT[:i * 1000] for i in range(9)}

SHELL = '''trap 'echo caught' USR1; n=0; while read -r a b c; do n=$((n + b)); done; echo $n
kill -USR1 $$; (echo a; exit 4) | sort -r | tr a b >out; x=$(seq 20000 | tail -n 1); echo "$x"
true & wait $!; ./absent 2>/dev/null; echo $?; exit 3'''

MAKEFILE = '''all: a.o b.o c.o d.o ; @echo $^; false
%.o: ; @echo 'int $*;' | gcc -xc -c - -o $@
''' + lines("V{i} := $(words {n} $(V0))", 200)

GIT = '''read -r first; git init -q ../repo; cd ../repo; cat >all
for i in 1 2; do sed s/1/$i/ all >file; git add file; git commit -qm "number $i"; done
git gc -q; git fsck; git log --stat --format=%T; cd ..; rm -rf repo'''

PYTHON = '''import collections, ctypes, multiprocessing, os, sqlite3, subprocess, sys, threading
def work(size):
    return len(bytearray(size))
if __name__ == "__main__":
    before = os.listdir()
    print(collections.Counter(sys.stdin.read().split()).most_common(3), before)
    for method in "fork", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(work, [5000000] * 2))
    thread = threading.Thread(target=lambda: print(*sqlite3.connect("").execute("select 1")))
    thread.start()
    thread.join()
    print(subprocess.getoutput("echo child"), ctypes.CDLL(None).abs(-1))'''

NODE = '''const {Worker} = require("worker_threads");
let sum = 0;
process.stdin.on("data", data => { for (const byte of data) sum += Buffer.alloc(byte).length; })
    .on("end", () => {
        console.log(sum, require("child_process").execSync("echo child").toString());
        new Worker("require('zlib').gzipSync(Buffer.alloc(1e6))", {eval: true})
            .on("exit", () => process.exit(3));
    });'''

PERL = '''my %h; while (<STDIN>) { $h{$_}++ for split } eval { die "caught\\n" };
print $@, `echo child`; exit 0 unless fork; wait; print scalar(keys %h); exit 3'''

LUA = '''local words = {}
local collect = coroutine.wrap(function(line)
    while true do for word in line:gmatch("%w+") do words[#words + 1] = word:upper() end
        line = coroutine.yield() end end)
for line in io.lines() do collect(line) end
table.sort(words); print(#words, words[#words], pcall(error, "caught"))'''

AWK = '{ seen[$6] = $0; sum += $NF } END { print length(seen), sum; print NR >"out"; exit 2 }'

GDB = lines("print sizeof(int) * {i}", 60) + "python print(sum(range(9)))\nshell echo child\n"

JOBS = {
    # Shells and interpreters.
    "dash": Job(["dash", "-c", SHELL], TEXT[:20000], 3),
    "bash": Job(["bash", "-c", SHELL], TEXT[:20000], 3),
    "python": Job([sys.executable, "script.py"], TEXT, files={"script.py": PYTHON}),
    "perl": Job(["perl", "-e", PERL], TEXT, 3),
    "node": Job(["node", "-e", NODE], TEXT[:20000], 3),
    "lua": Job(["lua5.4", "-e", LUA], TEXT),
    "tcl": Job(["tclsh"], lines("dict set d k{n} [lrepeat 5 {i}]", 2000) + "puts [dict size $d]\n"),
    "gawk": Job(["gawk", AWK], TEXT, 2),
    "bc": Job(["bc", "-l"], lines("scale = 50; sqrt({n}) + 2^{i}", 300)),
    "m4": Job(["m4"], lines("define(`m{i}', `eval({n} * 2)')m{i}", 2000) + "esyscmd(`echo a')"),
    "jq": Job(["jq", "-c", "group_by(.kind) | map(length)"], RECORDS),
    # Compilers and other tools for programs.
    "gcc": Job(["gcc", "-O1", "-xc", "-c", "-", "-o", "out.o"], C_SOURCE),
    "clang": Job(["clang", "-xc", "-S", "-", "-o", "out.s"], C_SOURCE),
    "as": Job(["as", "-o", "out.o"], lines("s{i}: .long {n}", 3000)),
    "make": Job(["make", "-j4", "-f", "/dev/stdin"], MAKEFILE, 2),
    "git": Job(["sh", "-ec", GIT], TEXT),
    "gdb": Job(["gdb", "-nx", "-q"], GDB),
    "shellcheck": Job(["shellcheck", "-s", "sh", "-"], lines("echo $v{i}", 10), 1),  # Haskell.
    "java": Job(["java", "-Xshare:auto", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
                 "-XX:+UseSerialGC", "-m", "jdk.jartool/sun.tools.jar.Main", "--create",
                 "--date=2020-01-01T00:00:00Z", "--file=out.jar", "@/dev/stdin"],
                "\n".join(TREE) + "\n", files=TREE),
    "rustc": Job(["rustc", "--crate-type=lib", "--emit=asm", "-o", "out.s", "-"],
                 lines("pub fn f{i}(x: u32) -> u32 {{ x ^ {n} }}", 20)),
    # Text, data and documents.
    "sed": Job(["sed", "-E", r"s/(\w+) (\w+)/\2 \1/g; /w1/w out"], TEXT),
    "grep": Job(["grep", "-P", r"w(\d)\1"], TEXT),
    "ripgrep": Job(["rg", r"w\d*77", "-"], TEXT),  # Rust.
    "sort": Job(["sort", "-k6", "-S", "100K", "--parallel=2", "-T", "."], TEXT),
    "diff": Job(["diff", "-", "other"], TEXT, 1, {"other": TEXT.replace("w77", "x")}),
    "ed": Job(["ed"], "a\n" + TEXT[:9000] + "\n.\n,s/word/w/\nw out\nq\n"),
    "iconv": Job(["iconv", "-f", "latin1", "-t", "utf-7"], TEXT),
    "sqlite": Job(["sqlite3", "out.db"], "begin; create table t(a, b);\n"
                  + lines("insert into t values({n}, 'row {i}');", 2000)
                  + "create index i on t(a); commit; select sum(a) from t;\n"),
    "xmllint": Job(["xmllint", "--xpath", "sum(//b)", "-"],
                   "<a>" + lines("<b id='{i}'>{n}</b>", 3000) + "</a>"),
    "troff": Job(["troff", "-Tascii"], TEXT[:20000]),
    "graphviz": Job(["dot", "-Tplain"], "digraph {" + lines("a{i} -> b{n}", 40) + "}"),
    # Archives and ciphers. Some list their folder, some have threads, and some enter a sandbox.
    "tar": Job(["tar", "--sort=name", "--mtime=@0", "-czf", "-", "-T", "-"], "src\n" * 8 + ".\n",
               files=TREE),
    "find": Job(["find", "-files0-from", "-", "-type", "f", "-exec", "ls", "-A", ".", "{}", "+"],
                "src/part1.txt\0" * 9, files=TREE),
    "xargs": Job(["xargs", "-n", "9000", "echo"], TEXT),
    "gzip": Job(["gzip", "-n"], TEXT),
    "xz": Job(["xz", "-1", "-T2", "--block-size=65536"], TEXT),
    "zstd": Job(["zstd", "-T2", "-9"], TEXT),
    "openssl": Job(["openssl", "enc", "-aes-128-ctr", "-K", "00" * 16, "-iv", "00" * 16], TEXT),
}
