"""One pass over the same rows with the same adapter, by our loop and by the stock trainer."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from selfrag.files import read_rows
from selfrag.models.adapter import GeneratorAdapter
from selfrag.models.backbone import Backbone
from selfrag.models.device import flush_denormals, matrix_rate, pick_device, resolve_precision
from selfrag.models.prompt_format import TokenizedExample
from selfrag.run.folder import TRAINING_TEXTS
from selfrag.segments import Annotated, annotated_from_row
from selfrag.settings.layers import merge
from selfrag.settings.schema import Settings
from selfrag.training.generator import group_examples, total_weight, train_generator
from selfrag.training.loss import batch_loss
from selfrag.training.trainer import WARM_UP_STEPS
from speedup.answering import opened
from speedup.sides import Side, operations
from speedup.stock import load_stock

DEV_ROWS, CHECKS, IGNORED = 24, 4, -100


class Trainee:
    """``curve`` holds the seconds of training and the dev loss at each check. Loading and checking are not counted."""

    def __init__(self, settings: Settings, rows: Sequence[Annotated], dev: Sequence[Annotated]) -> None:
        self._settings, self._rows, self._dev = settings, rows, dev
        self._mixed = resolve_precision(settings.training.precision, settings.device) == "bfloat16"
        self._curve: list[tuple[float, float]] = []
        self._since = 0.0

    def ours(self) -> list[tuple[float, float]]:
        with tempfile.TemporaryDirectory() as folder:
            train_generator(self._rows, self._settings, Path(folder), watch=self._watch)
        return self._curve

    def stock(self, grouped: bool) -> list[tuple[float, float]]:
        from datasets import Dataset

        settings, own = self._settings, self._settings.generator
        self._backbone = backbone = load_stock(
            own.model, own.max_tokens, settings.decoding.max_new_tokens, dropout_rate=0.0
        )
        torch.manual_seed(settings.seed)
        model, adapter = backbone.model, GeneratorAdapter(backbone, own)
        rows = [parameter for name, parameter in adapter.named_parameters() if name.endswith("change")]
        model.token_rows = torch.nn.ParameterList(rows)
        adapter.to(pick_device(settings.device))
        examples = [each for row in self._rows for each in backbone.layout.tokenize(row, own.reflection_weight)]
        data = Dataset.from_list([_stock_row(backbone, tokenized) for tokenized in examples])
        watch = self._watch

        class Watch(transformers.TrainerCallback):
            def on_train_begin(self, *_: Any, **__: Any) -> None:
                watch(backbone, 0.0)

            def on_step_end(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
                watch(backbone, state.global_step / state.max_steps)
                model.train()

        with tempfile.TemporaryDirectory() as folder:
            _stock_trainer(backbone, data, self._arguments(folder, grouped), Watch()).train()
        return self._curve

    def work(self) -> tuple[float, float]:
        """The operations of a forward and a backward pass over what our loop reads, and the machine's rate."""
        source, target, head = operations(self._backbone.model)
        total = 0
        for example in group_examples(self._rows, self._backbone.layout, 1.0):
            read = {tuple(tokenized.target[:end]) for tokenized in example for end in range(1, len(tokenized.target))}
            labelled = sum(len(tokenized.restricted) + sum(map(bool, tokenized.weights)) for tokenized in example)
            total += source * len(example[0].source) + target * len(read) + head * labelled
        return 2 * total, matrix_rate(self._settings.device, torch.bfloat16 if self._mixed else torch.float32, 100)

    def _arguments(self, folder: str, grouped: bool) -> dict[str, Any]:
        own = self._settings.generator
        return {
            "output_dir": folder,
            "num_train_epochs": 1,
            "per_device_train_batch_size": own.batch_size,
            "learning_rate": own.learning_rate,
            "warmup_steps": WARM_UP_STEPS,
            "bf16": self._mixed,
            "use_cpu": pick_device(self._settings.device).type == "cpu",
            "activation_checkpointing": self._settings.training.checkpointing,
            "train_sampling_strategy": "group_by_length" if grouped else "random",
            "seed": self._settings.seed,
            "save_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
        }

    def _watch(self, backbone: Backbone, done: float) -> None:
        if not done:
            self._since = time.perf_counter()
        elif done * CHECKS >= len(self._curve) + 1:
            seconds = time.perf_counter() - self._since + (self._curve[-1][0] if self._curve else 0.0)
            self._curve.append((seconds, self._dev_loss(backbone)))
            self._since = time.perf_counter()

    @torch.no_grad()
    @flush_denormals()
    def _dev_loss(self, backbone: Backbone) -> float:
        weight = self._settings.generator.reflection_weight
        examples = group_examples(self._dev, backbone.layout, weight)
        backbone.model.eval()
        with torch.autocast(backbone.model.device.type, torch.bfloat16, enabled=self._mixed):
            return batch_loss(backbone, examples, weight).item() / total_weight(examples, weight)


def _stock_row(backbone: Backbone, tokenized: TokenizedExample) -> dict[str, list[int]]:
    """The same labelled places, under the plain cross-entropy."""
    labels = {label.position: backbone.codec.token(label.token) for label in tokenized.restricted}
    labels |= {position: tokenized.target[position] for position, weight in enumerate(tokenized.weights) if weight}
    ids = [*tokenized.target, 0][: max(labels) + 1]
    wanted = [labels.get(position, IGNORED) for position in range(len(ids))]
    if backbone.has_encoder:
        return {"input_ids": list(tokenized.source), "decoder_input_ids": ids[:-1], "labels": wanted[1:]}
    return {"input_ids": ids, "labels": wanted}


def _stock_trainer(backbone: Backbone, data: Any, arguments: dict[str, Any], watch: Any) -> Any:
    shared = {"model": backbone.model, "train_dataset": data, "callbacks": [watch]}
    if not backbone.has_encoder:
        from trl import SFTConfig, SFTTrainer

        config = SFTConfig(**arguments, max_length=None)
        return SFTTrainer(args=config, processing_class=backbone.codec.tokenizer, **shared)

    def collate(rows: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        rows = [{**row, "attention_mask": [1] * len(row["input_ids"])} for row in rows]
        return {
            key: torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(row[key]) for row in rows], True, IGNORED * (key == "labels")
            )
            for key in rows[0]
        }

    return transformers.Seq2SeqTrainer(
        args=transformers.Seq2SeqTrainingArguments(**arguments), data_collator=collate, **shared
    )


def measure(run: Path, count: int, grouped: bool) -> dict[str, Any]:
    stored = opened(run)
    stored.folder.require_training()
    settings = Settings(**merge(stored.settings.model_dump(), {"generator": {"epochs": 1, "min_steps": 0}}))
    # A question's rows lie together, and the questions in a seeded order.
    rows = [annotated_from_row(row) for row in read_rows(stored.folder / "annotate" / TRAINING_TEXTS)]
    dev = rows[-min(DEV_ROWS, len(rows) // 4) :]
    held_out = {row.instruction for row in dev}
    train = [row for row in rows if row.instruction not in held_out][:count]
    curves, peaks = {}, {}
    with Side(Trainee, settings, train, dev) as side:
        curves["ours"], peaks["ours"] = side.call("ours"), side.peak_mb()
    with Side(Trainee, settings, train, dev) as side:
        curves["stock"], peaks["stock"] = side.call("stock", grouped), side.peak_mb()
        needed, rate = side.call("work")
    criteria = max(curve[-1][1] for curve in curves.values())
    to_goal = {name: next(seconds for seconds, loss in curve if loss <= criteria) for name, curve in curves.items()}
    whole = {name: curve[-1][0] for name, curve in curves.items()}
    ratios = {"one_pass": whole["stock"] / whole["ours"], "to_the_same_loss": to_goal["stock"] / to_goal["ours"]}
    return {
        # The lesser, so that neither a better loss nor a quicker step can hide a lack of the other.
        "speedup": {"training": round(min(ratios.values()), 2)},
        "ratios": {name: round(ratio, 2) for name, ratio in ratios.items()},
        "seconds_and_dev_loss": {name: [[round(s, 1), round(loss, 3)] for s, loss in c] for name, c in curves.items()},
        "peak_mb": peaks,
        "share_of_rate": {name: round(needed / seconds / rate, 2) for name, seconds in whole.items()},
        "setup": {"rows": len(train), "dev_rows": len(dev), "grouped": grouped, "gflops": round(rate / 1e9)},
    }
