"""Launches the Chromium on PATH, with its background networking disabled."""

import shutil

CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def launch_chromium(playwright):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "Chromium is not on PATH; install the package chromium"
    return playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
