"""How a model is set up for training: its device, its precision, and its sharding across processes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from selfrag.models.device import FloatType, pick_device, resolve_precision
from selfrag.models.loading import Weights, peek_config
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState


@dataclass(frozen=True)
class TrainingSetup:
    settings: Settings
    distributed: DistributedState

    @cached_property
    def precision(self) -> FloatType:
        """The type that matrix products are computed in. It must suit every model that the run trains."""
        settings = self.settings
        names = [settings.generator.model, settings.critic.model, settings.critic.support_model]
        names += [settings.self_search.model] * settings.self_search.enabled
        kinds = (peek_config(name).model_type for name in names if name)
        return resolve_precision(settings.training.precision, settings.device, kinds)

    @property
    def mixed(self) -> bool:
        """Whether to train in mixed precision."""
        return self.precision != "float32"

    def autocast(self) -> torch.autocast:
        """The context for a forward pass."""
        dtype = getattr(torch, self.precision) if self.mixed else None
        return torch.autocast(pick_device(self.settings.device).type, dtype, enabled=self.mixed)

    @property
    def sharded(self) -> bool:
        return self.settings.training.parallel == "fsdp" and self.distributed.size > 1

    @property
    def wraps_blocks(self) -> bool:
        """Whether FSDP or gradient checkpointing wraps the blocks. The packed forward pass would bypass both."""
        return self.sharded or self.settings.training.checkpointing

    @property
    def weights(self) -> Weights:
        """The dtype of the frozen matrices."""
        return "4bit" if self.settings.training.qlora else self.precision

    @property
    def first_device(self) -> str:
        """Where to load the model before ``prepare``. One that is to be sharded may not fit on one device."""
        return "cpu" if self.sharded else self.settings.device

    def prepare(self, trainee: torch.nn.Module, model: Any) -> list[torch.nn.Parameter]:
        """Apply checkpointing and sharding, move to the device, and return the trainable parameters.

        ``trainee`` holds the transformers ``model`` and its adapter.
        """
        from transformers.modeling_layers import GradientCheckpointingLayer

        device = pick_device(self.settings.device)
        for layer in [module for module in model.modules() if hasattr(module, "compute_dtype")]:  # those in four bits
            layer.compute_dtype = getattr(torch, self.precision)
            # In evaluation mode, bitsandbytes repacks the layer on some CPUs for a kernel that cannot train.
            layer.train()
        for layer in [module for module in model.modules() if hasattr(module, "cast_input_dtype_enabled")]:
            layer.cast_input_dtype_enabled = not self.mixed  # autocast would only undo PEFT's cast
        for block in [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]:
            if self.settings.training.checkpointing:
                # Transformers' own switch works only in training mode, which would turn dropout on.
                vars(block)["forward"] = partial(checkpoint, block.forward, use_reentrant=False)
            if self.sharded:
                _shard(block.to(device), device, self.distributed.size)
        trainee.to(device)
        return [parameter for parameter in trainee.parameters() if parameter.requires_grad]


def _shard(block: torch.nn.Module, device: torch.device, processes: int) -> None:
    """Only frozen matrices are sharded. The adapter is whole in every process, so any number can resume it."""
    # Not accelerate's FSDP2 plugin: it is off for CPU processes, and also shards the embeddings and the LM head, whose
    # reflection-token rows the adapter reads.
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    replicated: set[Any] = {
        parameter for parameter in block.parameters() if parameter.requires_grad or parameter.dim() < 2
    }
    replicated |= {module.weight for module in block.modules() if isinstance(module, torch.nn.Embedding)}
    mesh = init_device_mesh(device.type, (processes,))
    fully_shard(block, mesh=mesh, reshard_after_forward=True, ignored_params=replicated)
