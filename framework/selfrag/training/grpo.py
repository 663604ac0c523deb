"""Reinforcement learning of a self-search adapter, by TRL's GRPO."""

import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from peft import PeftModel

from selfrag.domain.plugin import Domain, Task
from selfrag.domain.scorer import Scorer
from selfrag.errors import require
from selfrag.models.adapter import save_lora
from selfrag.models.device import flush_denormals, pick_device
from selfrag.models.loading import load_model, load_tokenizer
from selfrag.progress import meter, note
from selfrag.records import Question
from selfrag.self_search.rewards import Parts, reward_parts, weights
from selfrag.self_search.steps import parse
from selfrag.settings.schema import Settings
from selfrag.tokens import PROMPT_CLOSE, PROMPT_OPEN
from selfrag.training.distributed import DistributedState
from selfrag.training.rollouts import Rollouts
from selfrag.training.setup import TrainingSetup
from selfrag.training.tracking import tracked

CHECKPOINTS = ".checkpoints"


def rewarder(task: Task) -> Callable[[Question, str], Parts]:
    """The function that gives each reward component of a completion, with the task's scorer and ``verify`` hook."""
    scorer, verify = Scorer.of(task), None if task.settings.answer.choices else task.hooks.get("verify")

    def parts(question: Question, text: str) -> Parts:
        steps = parse(text)
        return reward_parts(question.text, steps, scorer.score(steps.answer, question), verify)

    return parts


def reinforce(
    questions: Sequence[Question],
    plugin: Path,
    settings: Settings,
    warm: Path,
    folder: Path,
    distributed: DistributedState,
) -> list[dict[str, float]]:
    """Continue training the adapter in ``warm``, write it into ``folder``, and return each step's mean rewards."""
    trl, datasets = require("trl", "ssrl"), require("datasets", "ssrl")
    config, domain = settings.self_search, Domain.read(plugin)
    parts, reward_weights = rewarder(Task(domain, domain.default_data, "", settings)), weights(config.paper_share)

    def reward(name: str) -> Callable[..., list[float]]:
        def of(completions: list[str], place: list[int], **_: Any) -> list[float]:
            return [asdict(parts(questions[at], text))[name] for at, text in zip(place, completions, strict=True)]

        of.__name__ = name  # TRL logs each part under its function's name
        return of

    # A step needs a whole batch of prompts, so a tiny set is repeated.
    indices = range(max(len(questions), config.prompts * distributed.size))
    rows = [
        {"prompt": PROMPT_OPEN + questions[at].text + PROMPT_CLOSE, "place": at}
        for at in (p % len(questions) for p in indices)
    ]
    model = PeftModel.from_pretrained(load_model(config.model, "AutoModelForCausalLM", "cpu"), warm, is_trainable=True)
    tokenizer = load_tokenizer(config.model)
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are using 'rollout_func'")
        trainer = trl.GRPOTrainer(
            model,
            reward_funcs=list(map(reward, reward_weights)),
            args=_arguments(settings, folder / CHECKPOINTS, list(reward_weights.values())),
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
            rollout_func=Rollouts(model, settings) if pick_device(settings.device).type == "cpu" else None,
        )
    _train(trainer, folder / CHECKPOINTS, distributed)
    if distributed.is_main_process:
        save_lora(model, folder, config.model)
    logs = [row for row in trainer.state.log_history if "reward" in row]
    with tracked(settings, "GRPO", enabled=distributed.is_main_process) as log:
        for row in logs:
            log(row, row["step"])
    return [{"reward": row["reward"], **{name: row[f"rewards/{name}/mean"] for name in reward_weights}} for row in logs]


def _arguments(settings: Settings, checkpoints: Path, reward_weights: list[float]) -> Any:
    from selfrag.training.grpo_config import OneDeviceConfig

    config, device = settings.self_search, pick_device(settings.device)
    precision = TrainingSetup(settings, DistributedState()).precision
    return OneDeviceConfig(
        cuda_index=device.index,
        output_dir=str(checkpoints),
        max_steps=config.steps,
        learning_rate=config.rl_learning_rate,
        num_generations=config.rollouts,
        per_device_train_batch_size=config.rollouts,
        gradient_accumulation_steps=config.prompts,
        max_completion_length=config.max_new_tokens,
        temperature=config.temperature,
        reward_weights=reward_weights,
        beta=0.0,
        seed=settings.seed,
        use_cpu=device.type == "cpu",
        bf16=precision == "bfloat16",
        fp16=precision == "float16",
        activation_checkpointing=settings.training.checkpointing,
        logging_steps=1,
        save_strategy="no",
        save_total_limit=2,
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )


@flush_denormals()
def _train(trainer: Any, checkpoints: Path, distributed: DistributedState) -> None:
    """Run the trainer, resuming from the last checkpoint that was written completely."""
    from transformers import PrinterCallback, TrainerCallback

    complete = sorted(checkpoints.glob("checkpoint-*/whole"), key=lambda path: int(path.parent.name.split("-")[1]))
    last = distributed.broadcast(complete[-1].parent if complete else None)
    done = int(last.name.split("-")[1]) if last else 0
    if last:
        note(f"  GRPO: resuming after step {done}")
    with meter("GRPO", trainer.args.max_steps - done) as advance:

        class Saving(TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                advance(1)
                control.should_save = True  # a step takes far longer than saving an adapter

            def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                trainer.accelerator.wait_for_everyone()
                if distributed.is_main_process:
                    (checkpoints / f"checkpoint-{state.global_step}" / "whole").touch()

        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(Saving())
        trainer.train(resume_from_checkpoint=str(last) if last else None)


def forget_checkpoints(folder: Path) -> None:
    """Delete TRL's checkpoints. They hold the optimiser's state as a pickle, which a finished run must not."""
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
