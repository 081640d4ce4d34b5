"""Small projects with compiler wrappers that fail on request, and the commands to inject faults into."""

import shlex
from dataclasses import dataclass

from tests.support.commands import FIXTURES, run_command, run_sizetool, write_files
from tests.support.search_projects import build_cmake_project, generate_checks_source

# Logs each invocation to `runs`. If the file `fault` contains an action, a number N and a pattern, the Nth
# invocation that matches the pattern performs the action. Only `fail` also applies to later invocations.
WRAPPER_SCRIPT = """\
#!/bin/sh
here=${0%/*}
echo "$*" >> "$here/runs"
if [ -e "$here/fault" ] && read -r action number pattern < "$here/fault" &&
  [ "$(grep -cE -e "$pattern" "$here/runs")" -ge "$number" ] && echo "$*" | grep -qE -e "$pattern" &&
  { [ "$action" = fail ] || mv "$here/fault" "$here/fired"; }
then
  case $action in
    hang) sleep 600 & echo $! > "$here/hanging"; wait ;;
    die) kill -9 $$ ;;
    lose-child) exec PROGRAM -wrapper "$here/die" "$@" ;;
    fail) echo "error: no licence is free" >&2; exit 1 ;;
  esac
fi
exec PROGRAM "$@"
"""
WRAPPED_TOOLS = {"clang": "clang-19", "gcc": "gcc", "clang-22": "clang-22", "user": "env"}
CMAKE_BODY = """\
add_executable(app src/main.c src/checks.c src/note.c src/more.c)
target_link_options(app PRIVATE -Wl,-Map=${CMAKE_BINARY_DIR}/app.map LINKER:--dependency-file,link.d)
add_custom_command(TARGET app POST_BUILD COMMAND cp app ${CMAKE_SOURCE_DIR}/installed COMMAND rm -f marker)"""
LOG_ERROR = """
static inline __attribute__((nonnull)) void log_error(const char *a, int b) {
  note(a, b); note("x", b * 5); note("y", failures);
}
"""
PATCH = """\
--- a/include/report.h
+++ b/include/report.h
@@ -6,3 +6,3 @@
\x20
-static inline void report_error(const char *what, int value) {
+__attribute__((noinline, unused)) static void report_error(const char *what, int value) {
   assert(value != 12345);
"""
COMPILE_COMMAND = "{tools}/clang -O1 -Iinclude src/*.c -o"
SUGGEST_COMMAND = "suggest build/app -p build --opt O2 -o {out}/fix.patch --format json"


@dataclass(frozen=True)
class FaultJob:
    command_template: str
    project_name: str = "clang"
    setup_template: str = ""  # the command that creates the previous version of the output file
    output_name: str = ""


JOBS = {
    "suggest clang": FaultJob(SUGGEST_COMMAND, output_name="fix.patch"),
    "suggest gcc": FaultJob(SUGGEST_COMMAND, "gcc", output_name="fix.patch"),
    "suggest, two levels": FaultJob(SUGGEST_COMMAND.replace("--opt O2 ", ""), output_name="fix.patch"),
    "scan --save": FaultJob("scan build/app --save {out}/app.size --format json", output_name="app.size"),
    "history record": FaultJob(
        "history record build/app --db {out}/h.db --format json",
        setup_template="history record {workspace}/small/app --commit HEAD~1 --db {out}/h.db",
        output_name="h.db",
    ),
    "history backfill": FaultJob(
        f"history backfill HEAD~2..HEAD app --db {{out}}/h.db --build '{COMPILE_COMMAND} app'",
        setup_template="history record {workspace}/small/app --commit HEAD~3 --db {out}/h.db",
        output_name="h.db",
    ),
    "report": FaultJob("report build/app -o {out}/size.html", output_name="size.html"),
    "candidates": FaultJob("candidates build/app -p build --format json"),
    "measure": FaultJob("measure build/app -p build {workspace}/hand.patch --opt O2 --format json"),
    "flags": FaultJob("flags build/app -p build --only Os --patch {workspace}/hand.patch --format json"),
    "explain -p": FaultJob("explain build/app report_error -p build --format json"),
    "check -p": FaultJob(
        "check {workspace}/small/app build/app --max-growth 1 -p build -o {out}/fix.patch --format json",
        output_name="fix.patch",
    ),
    "record": FaultJob(
        f"record -o {{out}} -- sh -c '{COMPILE_COMMAND} {{workspace}}/one & "
        f"{COMPILE_COMMAND} {{workspace}}/two; wait'",
        setup_template=f"record -o {{out}} -- sh -c '{COMPILE_COMMAND} {{workspace}}/one; "
        f"{COMPILE_COMMAND} {{workspace}}/two'",
        output_name="sizetool_commands.json",
    ),
    "--bench": FaultJob(
        SUGGEST_COMMAND + " --bench '{tools}/user {{}}' --max-slowdown 9999%", output_name="fix.patch"
    ),
    "--test": FaultJob(SUGGEST_COMMAND + " --test '{tools}/user {{}}'", output_name="fix.patch"),
    ".mlir": FaultJob(
        "suggest hashes.mlir --opt O2 --clang {tools}/clang-22 -o {out}/fix.patch --format json",
        "mlir",
        output_name="fix.patch",
    ),
}


class FaultWorkspace:
    """Creates each project on first use. `reference_runs` caches a fault-free run for each job name."""

    def __init__(self, directory):
        self.base_directory = directory
        self.tool_directory = directory / "tools"
        scripts = {
            name: WRAPPER_SCRIPT.replace("PROGRAM", program) for name, program in WRAPPED_TOOLS.items()
        }
        write_files(self.tool_directory, {**scripts, "die": "#!/bin/sh\nkill -9 $$\n"})
        for script in self.tool_directory.iterdir():
            script.chmod(0o755)
        write_files(directory, {"hand.patch": PATCH})
        self.reference_runs = {}

    def ensure_project(self, name):
        root = self.base_directory / name
        if not root.exists():
            if name == "mlir":
                return write_files(root, {"hashes.mlir": (FIXTURES / "mlir/hashes.mlir").read_bytes()})
            extra_source = (
                generate_checks_source(8, "more")
                .replace("report_error", "log_error")
                .replace("\n", LOG_ERROR, 1)
            )
            write_files(root, {"src/more.c": extra_source})
            build_cmake_project(root, str(self.tool_directory / name), body=CMAKE_BODY)
            write_files(root, {"build/marker": ""})
            if name == "clang":
                self._create_baseline_and_commits(root)
        return root

    def _create_baseline_and_commits(self, root):
        (self.base_directory / "small").mkdir()
        run_command("sh", "-c", "clang-19 -Os -Iinclude src/*.c -o ../small/app", cwd=root)
        run_command("git", "init", "-q", cwd=root)
        for commit_index in range(4):
            write_files(root, {"src/unlisted.c": f"int table[{1 + 100 * commit_index}] = {{1}};\n"})
            run_command("git", "add", "src", "include", cwd=root)
            run_command(
                "git",
                "-c",
                "user.name=A",
                "-c",
                "user.email=a@b.test",
                "commit",
                "-qm",
                commit_index,
                cwd=root,
            )

    def expand_command(self, template, output_directory):
        placeholders = {
            "workspace": self.base_directory,
            "tools": self.tool_directory,
            "out": output_directory,
        }
        return [word.format(**placeholders) for word in shlex.split(template)]

    def ensure_previous_output(self, job):
        """Return a directory with the previous version of the output file of `job`."""
        directory = self.base_directory / "earlier" / str(list(JOBS.values()).index(job))
        if not directory.exists():
            directory.mkdir(parents=True)
            if job.setup_template:
                run_sizetool(
                    *self.expand_command(job.setup_template, directory),
                    cwd=self.ensure_project(job.project_name),
                )
            elif job.output_name:
                (directory / job.output_name).write_text("--- the old version\n")
        return directory

    def set_fault(self, action=None, invocation_number=1, pattern="."):
        for name in ("fault", "fired", "hanging"):
            (self.tool_directory / name).unlink(missing_ok=True)
        (self.tool_directory / "runs").write_text("")
        if action:
            (self.tool_directory / "fault").write_text(f"{action} {invocation_number} {pattern}\n")

    def read_invocations(self):
        return (self.tool_directory / "runs").read_text().splitlines()

    def has_marker_file(self, name):
        return (self.tool_directory / name).exists()
