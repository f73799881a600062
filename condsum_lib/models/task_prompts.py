"""Which prompt a saved conditional model gets for a user's own text."""

from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from condsum_lib.data import Prompt, Task
from condsum_lib.data.prompts import SUMMARIZE_INSTRUCTION
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.runs.folder import Manifest, Run
from condsum_lib.runs.freshness import built_tasks

ZERO_SHOT_TASK = "chiqa s2a extract"  # the MTFT paper's task name for its unseen summarization test
_INSTRUCTION = Prompt(name="", template=SUMMARIZE_INSTRUCTION)


class TaskPrompt(NamedTuple):
    prompt: Prompt
    max_summary_tokens: int | None = None
    remark: str = ""


def known_prompts(manifest: Manifest | None, run: Run | None) -> dict[str, TaskPrompt]:
    """Prompts by task: first those that the model was trained with, then those of its study's other tasks."""
    built: dict[str, Task] = {}
    if run:
        with suppress(CondsumError):  # a run may travel without its data
            tasks = built_tasks(run.path.parent.parent)
            built = {name: task for name, task in tasks.items() if task.kind == "conditional"}
    prompts: dict[str, TaskPrompt] = {}
    for training in manifest.lineage if manifest else []:
        for name, fingerprint in training.data.items():
            if stored := training.tasks.get(name):
                prompts.setdefault(name, TaskPrompt(Prompt.check(stored.prompt), stored.max_summary_tokens))
            elif task := built.get(name):  # the first release stored no prompts
                is_same = task.fingerprint == fingerprint
                remark = "" if is_same else f"{name} has changed since training, and its prompt may have."
                prompts.setdefault(name, TaskPrompt(task.prompt, task.max_summary_tokens, remark))
    for name, task in built.items():
        prompts.setdefault(name, TaskPrompt(task.prompt, task.max_summary_tokens))
    return prompts


def choose_prompt(
    task: str | None, manifest: Manifest | None, run: Run | None, is_chat: bool = False
) -> TaskPrompt:
    """The named task's prompt. Without a name: the model's only prompt, or else the zero-shot one."""
    known = known_prompts(manifest, run)
    if task in known:
        return known[task]
    if task and get_close_matches(task, known, cutoff=0.8):
        raise CondsumError(f"This model knows no task {task!r}. {suggest(task, known)}")
    if task:
        return TaskPrompt(Prompt(name=task), remark=f"{task!r} is a task name that is new to this model.")
    if not manifest:
        return TaskPrompt(_INSTRUCTION if is_chat else Prompt(name=ZERO_SHOT_TASK))
    trained = [known.get(name) for name in manifest.data]
    if trained and trained[0] and all(other == trained[0] for other in trained):
        return trained[0]
    learnt_instructions = any(other and not other.prompt.name for other in trained)
    prompt = _INSTRUCTION if learnt_instructions else Prompt(name=ZERO_SHOT_TASK)
    remark = f"The prompt is the zero-shot one, {prompt.name or prompt.template!r}."
    if known:
        remark += f" For another, name a task: {', '.join(known)}."
    return TaskPrompt(prompt, remark=remark)
