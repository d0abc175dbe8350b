"""The demo's coding agent works on a scratch repository, whose remote is a folder beside it."""

import os
import subprocess
import sys
from pathlib import Path

from core.config import AcpConfig

CART = '''def total(prices, coupon_percent=0):
    """Returns what the customer pays."""
    return sum(prices)
'''
PAGE = "/pull-requests"


class ScratchRepository:
    def __init__(self, folder: Path) -> None:
        self._folder, self._clone, self._remote = folder, folder / "shop", folder / "shop.git"
        # With a home of its own, neither the person's git settings nor their state folder are touched.
        self.environ = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(folder)}

    def create(self) -> None:
        settings = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"
        (self._folder / ".gitconfig").write_text(settings, encoding="utf-8")
        self._git(self._folder, "init", "--bare", str(self._remote))
        self._git(self._folder, "clone", str(self._remote), str(self._clone))
        (self._clone / "cart.py").write_text(CART, encoding="utf-8")
        self._git(self._clone, "add", "cart.py")
        self._git(self._clone, "commit", "--message", "Add the cart")
        self._git(self._clone, "push", "origin", "HEAD")

    def bind(self, runtime: AcpConfig, url: str) -> AcpConfig:
        """Returns the runtime's settings for this repository. Publishing prints the address of `pull_requests`."""
        publish = (sys.executable, "-c", "import sys; print(sys.argv[1])", url.rstrip("/") + PAGE)
        return runtime.model_copy(update={"workdir": self._clone, "publish": publish})

    def pull_requests(self) -> str:
        """Returns the page that stands in for a pull request: all that was pushed to the remote's other branches."""
        pushed = self._git(self._remote, "log", "--patch", "--decorate", "--branches=beckon/*", "--not", "HEAD")
        return f"This page stands in for pull requests. The remote has:\n\n{pushed or 'No branch yet.'}"

    def _git(self, where: Path, *arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=where, env=self.environ, capture_output=True, check=True)
        return done.stdout.decode(errors="replace")
