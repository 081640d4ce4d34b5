"""The options `--install-completion` and `--show-completion`."""

from pathlib import Path

import click
lazy import shellingham  # type: ignore[import-untyped]
lazy from click.shell_completion import get_completion_class

from sizetool.errors import InputError

# By shell: the script's path under the home directory, and the startup file and line that load it.
_INSTALLATIONS = {
    "bash": (".bash_completions/sizetool.sh", (".bashrc", "source '{script_path}'")),
    "zsh": (".zfunc/_sizetool", (".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit")),
    "fish": (".config/fish/completions/sizetool.fish", None),
}


def _generate_script(command: click.Command) -> tuple[str, str]:
    """Return the name of the parent shell and its completion script."""
    try:
        shell, _ = shellingham.detect_shell()
    except shellingham.ShellDetectionFailure:
        raise InputError("no parent process is a shell; run this from bash, zsh or fish") from None
    completion_class = get_completion_class(shell)
    if completion_class is None or shell not in _INSTALLATIONS:
        raise InputError(f"there is no completion for {shell}; run this from bash, zsh or fish")
    return shell, completion_class(command, {}, "sizetool", "_SIZETOOL_COMPLETE").source()


def show_completion(context: click.Context, _parameter: click.Parameter, enabled: bool) -> None:
    if enabled and not context.resilient_parsing:
        _, script = _generate_script(context.command)
        print(script)
        context.exit()


def install_completion(context: click.Context, _parameter: click.Parameter, enabled: bool) -> None:
    if not enabled or context.resilient_parsing:
        return
    shell, script = _generate_script(context.command)
    relative_path, startup = _INSTALLATIONS[shell]
    script_path = Path.home() / relative_path
    script_path.parent.mkdir(parents=True, exist_ok=True)
    script_path.write_text(script)
    if startup:
        file_name, template = startup
        line = template.format(script_path=script_path)
        with (Path.home() / file_name).open("a+", errors="surrogateescape") as startup_file:
            startup_file.seek(0)
            if line not in startup_file.read():
                startup_file.write(f"\n{line}\n")
    print(f"{shell} completion installed in {script_path}")
    print("Completion will take effect once you restart the terminal")
    context.exit()
