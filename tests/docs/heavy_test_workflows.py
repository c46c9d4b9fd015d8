"""The recipes of docs/workflows.md, with the real programs around them. All stay on loopback."""
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import harness
from harness import massif_file, prefork, recorded
from harness import function_named, load_json, massline

ON_PATH = {"PATH": f"{harness.MASSLINE.parent}:{os.environ['PATH']}"}


def bytes_at_peak(profile, function):
    return function_named(profile, function)["self"]["bytes_at_peak"]


def only(paths):
    path, = paths
    return path


def pid_when_ready(path):
    return int(harness.wait_until(lambda: path.exists() and path.read_text(), "the program"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch_and_interrupt(home, manner, *options):
    """Runs one node under roslaunch until it is ready, presses Ctrl-C, and returns the output."""
    package = home / "mapper"
    package.mkdir()
    (package / "package.xml").write_text(
        '<package format="2"><name>mapper</name><version>1.0.0</version></package>')
    shutil.copy(harness.compile_program("workflow_worker.c"), package / "mapper_node")
    (package / "mapper.launch").write_text(
        '<launch><node pkg="mapper" type="mapper_node" name="mapper" launch-prefix="massline" '
        f'args="7000000 {manner} {home}/ready"/></launch>')
    port = free_port()
    env = {**ON_PATH, "HOME": home, "ROS_HOME": None, "ROS_IP": None, "ROS_HOSTNAME": "localhost",
           "ROS_MASTER_URI": f"http://localhost:{port}",
           "ROS_PACKAGE_PATH": f"{package}:/usr/share"}
    with harness.started(["roslaunch", "-p", port, *options, package / "mapper.launch"], env=env,
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                         preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as ros:
        try:
            pid_when_ready(home / "ready")
        finally:
            # Only roslaunch can stop its nodes, which have sessions of their own.
            ros.send_signal(signal.SIGINT)
            output = ros.communicate(timeout=harness.TIMEOUT_SECONDS)[0]
    return output


def test_ros_node_after_ctrl_c(tmp_path):
    assert "escalating" not in launch_and_interrupt(tmp_path, "serve")
    files = tmp_path / ".ros"
    profile = load_json(only(files.glob("massline.*.json")))
    assert profile["complete"] and profile["ended"]["how"] == "exit"
    assert bytes_at_peak(profile, "load_map") == 7000000
    timeline = massif_file.parse(only(files.glob("massif.out.*")))
    assert timeline.peak.heap == profile["summary"]["peak_bytes"]
    assert not recorded.recordings(files)


def test_ros_node_after_sigkill(tmp_path):
    output = launch_and_interrupt(tmp_path, "stubborn", "--sigint-timeout=1", "--sigterm-timeout=1")
    assert "escalating to SIGKILL" in output
    files = tmp_path / ".ros"
    assert not list(files.glob("massline.*.json")), "the launcher should have died too"
    assert "load_map" in massline("report", cwd=files).stdout
    profile = load_json(only(files.glob("massline.*.json")))
    assert profile["complete"] and bytes_at_peak(profile, "load_map") == 7000000


def test_planner(tmp_path):
    shutil.copy(harness.compile_program("workflow_planner.cc"), "planner")
    Path("task.sas").write_text("100000\n")
    line = 'massline --massif-out-file=massif.out ./planner --search "astar(blind())" < task.sas'
    result = harness.run(["sh", "-c", line], env=ON_PATH, status=12)
    assert result.stdout == "astar(blind()) expanded 100000 states\n"
    timeline = massif_file.parse("massif.out")
    assert timeline.cmd == "./planner --search astar(blind())"
    assert timeline.peak.tree.children[0].bytes == 6400000
    assert "expand_states" in massline("report", "massline.massif.out.json").stdout


THIS_HOST_ONLY = {"OMPI_MCA_plm": "isolated", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader",
                  "OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_rmaps_base_oversubscribe": 1,
                  "OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}


def test_an_mpi_job_as_one_run():
    program = harness.compile_program("workflow_ranks.c", compiler="mpicc")
    with prefork.started([harness.MASSLINE, "run", "mpirun", "-n", 4, program, "wait"],
                         THIS_HOST_ONLY) as job:
        job.wait_to_be_read()
        job.finish()
    run = prefork.whole_run()
    ranks = run["at_peak"]["groups"][0]["processes"]
    # Each process also holds a megabyte or two of Open MPI's.
    assert [rank["heap_bytes"] // (10 * prefork.MB) for rank in ranks] == [4, 3, 2, 1]
    assert 100 * prefork.MB < run["peak_bytes"] < 115 * prefork.MB


def test_mpi_ranks(tmp_path):
    program = harness.compile_program("workflow_ranks.c", compiler="mpicc")
    result = harness.run(["mpirun", "-n", 4, "massline",
                          "--massif-out-file=rank%q{OMPI_COMM_WORLD_RANK}", program],
                         env={**ON_PATH, **THIS_HOST_ONLY})
    assert result.stdout == "6\n"
    paths = sorted(tmp_path.glob("massline.rank*.json"))
    assert [path.name for path in paths] == [f"massline.rank{rank}.json" for rank in range(4)]
    profiles = [load_json(path) for path in paths]
    assert [bytes_at_peak(profile, "allocate_grid") for profile in profiles] == [
        10000000, 20000000, 30000000, 40000000]
    report = massline("report", *paths).stdout
    assert all(str(profile["pid"]) in report for profile in profiles)
    assert any("allocate_grid" in line and "95.4 MiB" in line for line in report.splitlines())
    run = prefork.whole_run(*paths)
    assert run["process_count"] == 4
    assert run["peak_floor_bytes"] < 115 * prefork.MB
    assert run["peak_ceiling_bytes"] > 100 * prefork.MB


def test_a_server_with_a_thousand_workers():
    with prefork.running(1000, prefork.MB) as server:
        server.do("-1 h 1100000")
        server.wait_to_be_read()
        closing_lines = server.finish()
    assert "1,001 processes held at once up to 1.0 GiB" in closing_lines
    run = prefork.whole_run(server.json_path)
    assert run["peak_bytes"] == pytest.approx(1101 * prefork.MB, abs=prefork.SLACK)
    assert [(group["name"], len(group["processes"])) for group in run["at_peak"]["groups"]] == [
        ("worker N", 1000), ("prefork_server", 1)]
    assert len(massline("html", "--whole-run", server.json_path).stdout) < 4 * prefork.MB


def thread_rows(path):
    return massline("report", "--by=thread", path).stdout.splitlines()


def test_ada_tasks_appear_by_name():
    harness.run(["gnatmake", "-g", "-q", harness.source("workflow_tasks.adb")])
    rows = thread_rows(harness.profile("./workflow_tasks").json_path)
    for task, size in (("camera", "2.9 MiB"), ("navigator", "1.9 MiB")):
        assert size in only(row for row in rows if task in row)


def test_stockfish_threads_appear_by_name():
    run = harness.profile(["/usr/games/stockfish", "bench", 16, 3, 6])
    assert "Nodes searched" in run.stderr and run.json["complete"]
    assert run.json["summary"]["peak_bytes"] > 16 << 20
    engine = [thread for thread in run.json["threads"] if thread["name"] == "stockfish"]
    assert len({thread["tid"] for thread in engine}) >= 4
    assert any("stockfish" in row for row in thread_rows(run.json_path)[1:])


def test_two_hundred_plugins_between_start_and_stop(tmp_path):
    plugin = harness.compile_program("workflow_plugin.c", "-shared", "-fPIC")
    plugins = [shutil.copy(plugin, tmp_path / f"plugin{number}.so") for number in range(1, 201)]
    run = harness.profile([harness.compile_program("workflow_framework.c"), *plugins],
                          "--start-paused")
    assert run.json["complete"] and run.json["summary"]["allocations"] == 200
    assert run.json["summary"]["peak_bytes"] == sum(range(1, 201)) * 1000
    by_plugin = {Path(entry["module"]).name: entry["self"]["bytes_at_peak"]
                 for entry in run.json["functions"] if entry["name"] == "plugin_configure"}
    assert by_plugin == {f"plugin{number}.so": number * 1000 for number in range(1, 201)}
    assert "plugin200.so" in massline("report", "--by=library", run.json_path).stdout


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_service_with_only_an_environment(stop, tmp_path):
    """As systemd starts one: in /, with no terminal, SIGPIPE ignored and a bare environment."""
    state = tmp_path / "state"
    state.mkdir()
    command = ["env", "-i", f"LD_PRELOAD={harness.LIBRARY}",
               f"MASSLINE_OPTIONS=--massif-out-file={state}/massif.out.%p",
               harness.compile_program("workflow_worker.c"), 9000000, "serve", tmp_path / "ready"]
    with harness.started(command, cwd="/", restore_signals=False) as service:
        assert pid_when_ready(tmp_path / "ready") == service.pid
        massline("snapshot", "--json-out-file=now.json", "--massif-out-file=none", service.pid)
        assert function_named(load_json("now.json"), "load_map")["self"]["live_bytes"] == 9000000
        service.send_signal(stop)
        assert service.wait(harness.TIMEOUT_SECONDS) == (0 if stop == signal.SIGTERM else -stop)
    assert "load_map" in massline("report", cwd=state).stdout
    profile = load_json(state / f"massline.massif.out.{service.pid}.json")
    assert profile["complete"] and bytes_at_peak(profile, "load_map") == 9000000


@pytest.mark.parametrize("size, status", [(1050000, 0), (1050001, 1)])
def test_ci_job_fails_on_a_regression(size, status):
    shutil.copy(harness.compile_program("workflow_worker.c"), "app")
    massline("--massif-out-file=none", "--json-out-file=baseline.json", "./app", 1000000)
    job = harness.run(["sh", "-ec", f"""
        massline --massif-out-file=none --json-out-file=memory.json ./app {size}
        massline check --baseline=baseline.json --max-peak-growth=5% --max-peak=512MiB memory.json
        """], env=ON_PATH, status=status)
    assert not status or "load_map" in job.stdout + job.stderr
