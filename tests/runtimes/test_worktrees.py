import asyncio
import shutil
from pathlib import Path

import pytest

from core.runtimes.acp.worktrees import list_worktrees, prune_worktrees
from core.runtimes.protocol import RunFailure
from tests.support import coding_agents
from tests.support.coding_agents import Thread, fake_runtime, git, job, stop

pytestmark = pytest.mark.slow

environ, repository = coding_agents.environ, coding_agents.repository
COMMIT = "git add -A; git -c user.name=Test -c user.email=test@example.com commit -qm Work"


async def shell(workdir, environ, command, **fields):
    answer = await fake_runtime(workdir, environ).run(job(f"DO shell {command}", **fields), Thread())
    return answer.text


async def test_conversations_work_side_by_side_on_branches_of_their_own(repository, environ):
    names = ["coder-1", "coder-2", "tester-1"]
    await asyncio.gather(*(shell(repository, environ, f"touch {name}", conversation=name) for name in names))
    assert [each.branch for each in list_worktrees(environ)] == [f"beckon/{name}" for name in names]
    assert await shell(repository, environ, "ls", conversation="coder-2") == "README.md\ncoder-2"
    assert git(repository, "status", "--porcelain", "--branch", "--ignored") == "## main"
    assert fake_runtime(repository, environ).max_runs == 4


async def test_the_prompt_names_the_branch_and_says_that_a_person_publishes(repository, environ):
    prompt = (await fake_runtime(repository, environ).run(job("Hello"), Thread())).text
    assert "git branch beckon/coder-1." in prompt and "a person reviews your change and publishes it" in prompt


async def test_a_folder_within_a_repository_is_the_same_folder_of_the_worktree(repository, environ):
    (repository / "web").mkdir()
    (repository / "web/index.html").touch()
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Web")
    assert Path(await shell(repository / "web", environ, "pwd")) == list_worktrees(environ)[0].path / "web"


@pytest.mark.parametrize("kind", ["plain", "no commits", "empty .git"])
async def test_a_plain_folder_has_one_run_at_a_time_even_across_runtimes(tmp_path, environ, kind):
    folder = tmp_path / "notes"
    folder.mkdir()
    if kind == "no commits":
        git(folder, "init")
    if kind == "empty .git":
        (folder / ".git").mkdir()
    assert fake_runtime(folder, environ).max_runs == 1
    alone = "mkdir busy && sleep 0.3 && rmdir busy && pwd"
    answers = await asyncio.gather(*(shell(folder, environ, alone, conversation=name) for name in "ab"))
    assert answers == [str(folder)] * 2


async def test_a_broken_repository_is_a_problem_and_not_a_plain_folder(repository, environ):
    (repository / ".git/HEAD").write_text("?")
    assert "git failed" in await fake_runtime(repository, environ).problem()


@pytest.mark.parametrize("how", ["pruned", "deleted by hand"])
async def test_a_worktree_comes_back_with_its_commits(repository, environ, how):
    await shell(repository, environ, f"touch work; {COMMIT}")
    (worktree,) = prune_worktrees(environ) if how == "pruned" else list_worktrees(environ)
    if how == "deleted by hand":
        shutil.rmtree(worktree.path)
    assert not worktree.path.exists()
    assert await shell(repository, environ, "ls") == "README.md\nwork"


async def test_pruning_removes_an_idle_worktree_and_its_merged_branch(repository, environ):
    await shell(repository, environ, "true")
    assert prune_worktrees(environ, idle_days=1)[0].keep == "it was used lately"
    assert prune_worktrees(environ)[0].keep is None
    assert list_worktrees(environ) == []
    assert git(repository, "branch") == "* main"


@pytest.mark.parametrize(
    ("work", "why"),
    [
        ("echo more >> README.md", "not committed"),
        ("git config status.showUntrackedFiles no; touch new", "not committed"),
        (f"git switch -q --detach; touch new; {COMMIT}", "on no branch"),
        (f"echo notes > .gitignore; touch notes; {COMMIT}", "ignores, such as notes"),
        ('mkdir "$OUT/report"', "not handed back"),
        ("git worktree lock .", "locked"),
    ],
)
async def test_pruning_keeps_unsaved_work(repository, environ, work, why):
    await shell(repository, environ, work)
    (worktree,) = prune_worktrees(environ)
    assert why in worktree.keep
    assert worktree.path.exists()


async def test_ignored_files_are_pruned_when_asked_for(repository, environ):
    await shell(repository, environ, f"echo cache > .gitignore; touch cache; {COMMIT}")
    assert not prune_worktrees(environ, ignored=True)[0].path.exists()


async def test_pruning_keeps_a_worktree_whose_repository_is_gone(repository, environ):
    await shell(repository, environ, "true")
    shutil.rmtree(repository)
    (worktree,) = prune_worktrees(environ)
    assert "git failed" in worktree.keep and worktree.path.exists()


async def test_pruning_keeps_a_worktree_that_is_in_use(repository, environ):
    thread = Thread()
    run = asyncio.create_task(fake_runtime(repository, environ).run(job("DO wait"), thread))
    await thread.spoke.wait()
    assert [each.keep for each in list_worktrees(environ) + prune_worktrees(environ)] == ["a run is using it"] * 2
    await stop(run)
    assert prune_worktrees(environ)[0].keep is None


@pytest.mark.parametrize("make", ["mkdir", "touch"])
async def test_what_codex_leaves_above_a_plain_folder_does_not_make_it_a_repository(tmp_path, environ, make):
    for name in (".git", ".codex", ".agents"):
        getattr(tmp_path / name, make)()
    (tmp_path / "notes").mkdir()
    assert await shell(tmp_path / "notes", environ, "pwd") == str(tmp_path / "notes")


async def test_unsaved_work_outlasts_the_loss_and_repair_of_a_worktrees_git_file(repository, environ):
    await shell(repository, environ, "echo unsaved > README.md; rm .git")
    with pytest.raises(RunFailure, match="already exists"):
        await shell(repository, environ, "true")
    git(repository, "worktree", "repair")
    assert await shell(repository, environ, "cat README.md") == "unsaved"
