"""A softmax regression on hidden states, with its L2 penalty chosen by cross-validation."""

import torch
from torch.nn.functional import cross_entropy

PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01)
FOLDS, STEPS = 4, 60
# An LM head has no bias, so the states' mean direction stands in for one, with a weak penalty.
BIAS_GAIN = 30.0
SMOOTHING = 0.02
MIN_SPREAD = 1e-2  # of the mean state's length, or states that differ only by rounding would get enormous slopes


def fit_probe(states: torch.Tensor, classes: torch.Tensor, priors: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    """Rows, one for each class, such that ``states @ rows.T + priors`` are the classes' logits.

    Examples of one of the ``groups`` stay in one fold. Where the states add nothing, the rows only shift the priors.
    """
    device = states.device
    states, classes, priors, groups = (tensor.cpu() for tensor in (states.float(), classes, priors, groups))
    mean = states.mean(0)
    along = mean / mean.dot(mean)
    level = states @ along  # about 1
    rest = states - level[:, None] * mean
    spread = max(float(rest.square().sum(1).mean().sqrt()), MIN_SPREAD * float(mean.norm()))
    features = torch.cat([rest / spread, BIAS_GAIN * level[:, None]], 1)

    def held_out_loss(penalty: float) -> float:
        total = 0.0
        for test in (groups % FOLDS == fold for fold in range(FOLDS)):
            if test.any() and not test.all():
                weights = _fit(features[~test], classes[~test], priors[~test], penalty)
                total += float(cross_entropy(features[test] @ weights.T + priors[test], classes[test], reduction="sum"))
        return total

    weights = _fit(features, classes, priors, min(PENALTIES, key=held_out_loss))
    slopes, bias = weights[:, :-1] / spread, BIAS_GAIN * weights[:, -1]
    return (slopes + (bias - slopes @ mean)[:, None] * along).to(device)


@torch.enable_grad()
@torch.autocast("cpu", enabled=False)
def _fit(features: torch.Tensor, classes: torch.Tensor, priors: torch.Tensor, penalty: float) -> torch.Tensor:
    weights = torch.zeros(priors.shape[1], features.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=STEPS, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        loss = cross_entropy(features @ weights.T + priors, classes, reduction="sum", label_smoothing=SMOOTHING)
        loss = loss + penalty / 2 * weights.square().sum()
        loss.backward()
        return loss

    optimiser.step(closure)
    return weights.detach()
