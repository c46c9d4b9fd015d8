"""A buffer that JavaScript or Java allocates is blamed on the function that asked for it."""
from pathlib import Path

import harness
from harness import views
from harness.pythons import script, stacks

SIZE = 30 << 20

NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
JAVASCRIPT = f"""
    function makeBuffer() {{ return Buffer.alloc({SIZE}); }}
    function loadScene() {{ globalThis.kept = makeBuffer(); }}
    loadScene();
"""

JVM_FLAGS = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
             "-XX:+DumpPerfMapAtExit"]
JAVA = f"""
    public class Scene {{
        static java.nio.ByteBuffer kept;
        static void makeBuffer() {{ kept = java.nio.ByteBuffer.allocateDirect({SIZE}); }}
        public static void main(String[] arguments) {{ makeBuffer(); }}
    }}
"""


def largest(*command):
    """The report, and the folded and the whole stack that hold the buffer."""
    result = harness.profile(command)
    Path(f"/tmp/perf-{result.json['pid']}.map").unlink(missing_ok=True)
    found = [stacks(result.json_path, fold, metric="peak").most_common(1)[0]
             for fold in ("--fold=yes", "--fold=no")]
    assert all(size >= SIZE for _, size in found) and found[1][1] < SIZE + 100
    return " ".join(views.report(result.json_path).split()), found[0][0], found[1][0]


def test_node():
    report, folded, whole = largest("node", *NODE_FLAGS, script(JAVASCRIPT, "scene.js"))
    assert folded[-2:] == ("loadScene", "makeBuffer")
    assert "makeBuffer scene.js" in report and "no names" not in report
    assert "__libc_start_main" in whole[:3]


def test_node_as_it_compiles_the_function():
    text = f"const kept = []; function makeBuffer() {{ return Buffer.alloc({SIZE // 300}); }}\n" \
           "for (let i = 0; i < 300; i++) kept.push(makeBuffer());"
    result = harness.profile(["node", *NODE_FLAGS, script(text, "scene.js")])
    Path(f"/tmp/perf-{result.json['pid']}.map").unlink()
    assert sum(size for stack, size in stacks(result.json_path, metric="peak").items()
               if stack[-1] == "makeBuffer") >= SIZE // 300 * 300


def test_node_without_its_flags():
    report, _, whole = largest("node", script(JAVASCRIPT, "scene.js"))
    assert f"run node with {' '.join(NODE_FLAGS)}" in report and "__libc_start_main" in whole[:3]
    report, folded, _ = largest("node", NODE_FLAGS[0], "scene.js")
    assert f"add {NODE_FLAGS[1]}" in report and "InterpreterEntryTrampoline" in folded[-1]


def test_the_jvm():
    harness.run(["javac", script(JAVA, "Scene.java")])
    report, folded, whole = largest("java", *JVM_FLAGS, "-Xcomp", "-XX:TieredStopAtLevel=1",
                                    "-XX:-Inline", "Scene")
    assert folded[-2:] == ("Scene.main", "Scene.makeBuffer") and "start_thread" in whole[:3]

    report, folded, _ = largest("java", *JVM_FLAGS, "Scene")
    assert folded[-1] == "Interpreter" and "add -Xcomp" in report
    assert f"run the JVM with {' '.join(JVM_FLAGS)}" in largest("java", "Scene")[0]
